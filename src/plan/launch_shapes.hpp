#pragma once

#include "plan/plan.hpp"

#include <cstdint>

namespace kiln::detail {

struct GridSize {
    std::int64_t across = 1;
    std::int64_t down = 1;
    device::SegmentBlocks segments = {};  ///< For a stage of those.
};

/// How many blocks a stage gets for a chunk of rows, if `most_blocks` of them run at once. It may get none.
GridSize grid_size(const Spec& spec, const Stage& stage, std::int64_t most_blocks, std::int64_t rows,
                   std::int64_t covered_rows);

/// Of those blocks, how many add to the same elements of the network's gradient. 0 for stages that add to none.
std::int64_t network_copies(const Stage& stage, const GridSize& size);

/// The most of those copies, over every size of a chunk.
std::int64_t most_network_copies(const Spec& spec, const Stage& stage, std::int64_t most_blocks);

}  // namespace kiln::detail
