#pragma once

#include "arguments.cuh"
#include "config/spec.hpp"

namespace kiln::detail {

/// How to find what a layer does to a typical gradient. The caller says where the exponent goes.
device::GainJob gain_job(const Spec& spec, std::size_t layer);

}  // namespace kiln::detail
