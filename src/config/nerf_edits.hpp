// An override may call a part of one of instant-ngp's NeRFs by its section or by its node.
#pragma once

#include "config/json_text.hpp"

namespace kiln::detail {

/// For an edit to a config with an `rgb_network`. If it is one that a section could hold, respells `path` for that, so
/// that defaults follow from it. Otherwise respells it for the graph that the config stands for, and returns true.
bool aim_nerf_edit(const Json& root, JsonPath& path);

}  // namespace kiln::detail
