// Cuts a slice of the flat vector into the runs that a pass walks.
#pragma once

#include "runtime/optimizer/kernels.hpp"

#include <vector>

namespace kiln::detail {

/// Runs end where the matrices do, and at each end of a mirror or a range. They are wide wherever alignment allows.
/// Ranges that no output trains are left out.
std::vector<opt::Run> runs_of(const Spec& spec, const OptimizerTargets& targets, ParamRange slice,
                              std::span<const TrainedRange> ranges);

}  // namespace kiln::detail
