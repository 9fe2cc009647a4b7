// An override may call a part of one of instant-ngp's NeRFs by its section or by its node.
#pragma once

#include "config/json_text.hpp"

#include <array>
#include <string>

namespace kiln::detail {

struct NerfPart {
    std::string section;
    std::string node;
};

/// In node order. If the colour's MLP has an activation of its own, it is `raw_color`, and `color` is the sigmoid after
/// it.
std::array<NerfPart, 4> nerf_parts(bool has_raw_color);

/// For an edit to a config with an `rgb_network`. If it is one that a section could hold, respells `path` for that, so
/// that defaults follow from it. Otherwise respells it for the graph that the config stands for, and returns true.
bool aim_nerf_edit(const Json& root, JsonPath& path);

}  // namespace kiln::detail
