#pragma once

#include "arguments.cuh"
#include "ops/mlp.hpp"

#include <span>

namespace kiln::detail {

/// How to find what a layer does to a typical gradient. The caller says where the exponent goes.
device::GainJob gain_job(std::span<const Layer> layers, std::size_t layer);

}  // namespace kiln::detail
