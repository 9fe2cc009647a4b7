#pragma once

#include "config/section.hpp"
#include "config/spec.hpp"

namespace kiln::detail {

/// A network's first matrix has a multiple of this many columns, and its last as many rows.
inline constexpr int kNetworkAlignment = 16;

/// Adds the layers to a spec that has its encoding and its outputs. Their parameters are not laid out yet.
void read_network(Section& section, Spec& spec);

}  // namespace kiln::detail
