// Cuts a graph into the subgraphs that plans run.
#pragma once

#include "stages/subgraph.hpp"

#include <functional>

namespace kiln::detail {

/// Whether one launch can run a subgraph that has a wiring.
using CanFuse = std::function<bool(const Subgraph&)>;

/// Those that the outputs need, in an order in which each reads only the inputs and earlier ones' outputs. Those are
/// whole values, except that the last one gives the model's outputs.
std::vector<Subgraph> cut_into_subgraphs(const ModelGraph& model, const CanFuse& can_fuse);

}  // namespace kiln::detail
