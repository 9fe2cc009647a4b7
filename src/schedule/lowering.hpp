// Restates a graph as plans take it.
#pragma once

#include "ops/model_graph.hpp"

namespace kiln::detail {

/// Nodes keep their numbers. A formula is folded into the formulas and the encodings that read it, so it needs a stage
/// of its own only if something else still does. Grids are in groups of features.
struct LoweredGraph : ModelGraph {
    std::vector<std::vector<std::size_t>> folded;  ///< For each node, the formulas that it now works out itself.
};

LoweredGraph lowered(const ModelGraph& model);

}  // namespace kiln::detail
