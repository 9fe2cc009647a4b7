// The optimizer of a backend that has a processor.
#pragma once

#include "optimizer/optimizer.hpp"

namespace kiln::detail {

std::unique_ptr<Optimizer> make_device_optimizer(const Backend& backend, const Kernels& kernels, const Spec& spec,
                                                 const OptimizerTargets& targets, Stream stream);

}  // namespace kiln::detail
