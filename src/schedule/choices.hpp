#pragma once

#include "stages/layout.hpp"

#include <cstdint>
#include <optional>

namespace kiln::detail {

/// Overrules the planner: for the tuner, and so that tests reach every path with small models. What cannot fit is
/// ignored.
struct PlanChoices {
    PlanKind at_least = PlanKind::encoding;
    bool encode_apart = false;
    bool global_tape = false;
    std::size_t longest_segment = SIZE_MAX;  ///< With a global tape. With 0, squares are summed straight from that.
    std::optional<bool> gather = {};         ///< Whether grids are looked up in launches of their own.
    /// For levels that fit in shared memory. Unless these say, the size of the batch decides.
    std::optional<bool> gather_in_shared = {};
    std::optional<bool> scatter_in_shared = {};
    /// Unless these two say, the shape of the grid and the size of the batch decide.
    std::optional<bool> sort_updates = {};
    std::optional<bool> bin_rows = {};
    std::optional<bool> lone_lanes = {};  ///< Whether each looks up its own row, in every level or in none.
    bool mark_gradients = false;          ///< However small the table.
    bool whole_levels = false;            ///< One that would have to be split to fit stays in global memory.
    std::optional<int> level_bytes = {};  ///< The shared memory for a grid level. With it, small batches use that too.
    bool one_unit = false;                ///< For all the stages, where units cannot compile side by side.
    std::optional<int> tiles = {};
    std::optional<int> warpgroups = {};  ///< Of a fused stage, on each multiprocessor.
    bool mma_sync = false;               ///< Even where there is `wgmma`.
    bool mlps_apart = false;             ///< No two nodes but an encoding and its MLP share a plan.
};

}  // namespace kiln::detail
