#pragma once

#include "config/spec.hpp"

#include <cstdint>
#include <vector>

namespace kiln::detail {

/// The flat parameter vector that tiny-cuda-nn's PyTorch classes start from with this seed.
std::vector<float> initial_params(const Spec& spec, std::uint64_t seed);

/// What to pass to `initial_params` to start as tiny-cuda-nn's C++ trainer does. Only the low 32 bits count.
std::uint64_t trainer_seed(std::uint64_t seed);

}  // namespace kiln::detail
