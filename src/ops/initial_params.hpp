#pragma once

#include "ops/model_graph.hpp"

#include <cstdint>
#include <vector>

namespace kiln::detail {

/// The flat parameter vector that tiny-cuda-nn's PyTorch classes start from with this seed.
std::vector<float> initial_params(const ModelGraph& model, std::uint64_t seed);

/// The start of that vector: all but the grids.
std::vector<float> initial_network_params(const ModelGraph& model, std::uint64_t seed);

/// tiny-cuda-nn fills a grid in blocks of 128 threads that each take four consecutive draws, and put them this far
/// apart.
std::int64_t initial_grid_stride(const Grid& grid);

/// What to pass to `initial_params` to start as tiny-cuda-nn's C++ trainer does. Only the low 32 bits count.
std::uint64_t trainer_seed(std::uint64_t seed);

}  // namespace kiln::detail
