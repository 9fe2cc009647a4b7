#pragma once

#include "config/training.hpp"
#include "optimizers/arguments.cuh"

namespace kiln::detail {

/// An optimizer's own hyperparameters, as its kernels read them.
device::optimizers::Settings device_settings(const OptimizerSpec& optimizer);

}  // namespace kiln::detail
