// Cuts a slice of the flat vector into the runs that a pass walks.
#pragma once

#include "runtime/optimizer/kernels.hpp"

#include <vector>

namespace kiln::detail {

/// Runs end where the matrices do and at each end of a mirror. They are wide wherever alignment allows.
std::vector<opt::Run> runs_of(const Spec& spec, const OptimizerTargets& targets, std::int64_t first_param,
                              std::int64_t n_params);

}  // namespace kiln::detail
