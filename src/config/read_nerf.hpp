// instant-ngp's NeRF configs, whose four sections stand for a graph.
#pragma once

#include "config/section.hpp"
#include "config/spec.hpp"

namespace kiln::detail {

/// False also if the options ask for one of its models alone.
bool is_nerf(Section& top, const ConfigOptions& options);

/// Whether the options leave a config that has all four sections whole.
bool asks_for_whole_nerf(const ConfigOptions& options);

/// The resolved config then spells the graph out.
void read_nerf(Section& top, Spec& spec);

}  // namespace kiln::detail
