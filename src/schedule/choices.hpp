#pragma once

#include "stages/layout.hpp"

#include <cstdint>
#include <optional>

namespace kiln::detail {

/// Overrules the planner, so that tests reach every path with small models. What cannot fit is ignored.
struct PlanChoices {
    PlanKind at_least = PlanKind::encoding;
    bool encode_apart = false;
    bool global_tape = false;
    std::size_t longest_segment = SIZE_MAX;  ///< With a global tape. With 0, squares are summed straight from that.
    bool always_gather = false;              ///< Whatever the tables are like.
    bool global_scatter = false;
    std::optional<int> level_bytes = {};  ///< The shared memory for a grid level. With it, small batches use that too.
    bool one_unit = false;                ///< For all the stages, where units cannot compile side by side.
    std::optional<int> tiles = {};
    bool mlps_apart = false;  ///< No two nodes but an encoding and its MLP share a plan.
};

}  // namespace kiln::detail
