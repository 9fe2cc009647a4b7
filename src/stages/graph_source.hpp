// A wired subgraph as the types of kernels/graph.cuh and kernels/training/graph.cuh.
#pragma once

#include "stages/layout.hpp"

#include <span>
#include <string>

namespace kiln::detail {

std::string fused_graph_type(const PlanLayout& layout);

/// `summed` has one for each MLP.
std::string trained_graph_type(const PlanLayout& layout, std::span<const SummedLayers> summed, int threads);

}  // namespace kiln::detail
