// A tape in shared memory, and the weight gradients that a block sums from it.
#pragma once

#include "stages/layout.hpp"

#include <span>

namespace kiln::detail {

struct BlockShape {
    int threads;
    int team;
    int tiles;
};

/// What it takes to sum some layers.
struct Summing {
    SummedLayers layers;
    int threads = 0;
    int tape_bytes = 0;
    std::int64_t pool_bytes = 0;  ///< For adding up the splits' sums at the end, when all of shared memory is free.
    int sum_registers = 0;
    std::vector<MatrixPlan> matrices = {};  ///< Of a segment. Left for the caller to fill.
};

/// The last of `layers` has no slopes there.
Summing lay_out_shared_tape(const PlanLayout& plan, std::span<const Layer> layers, BlockShape block);

}  // namespace kiln::detail
