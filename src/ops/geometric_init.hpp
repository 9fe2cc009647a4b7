// Initial values with which an MLP's first output is the signed distance to a sphere.
#pragma once

#include "ops/model_graph.hpp"
#include "ops/pcg32.hpp"

namespace kiln::detail {

/// Why an MLP with these inputs and layers cannot start that way. Empty if it can.
std::string geometric_problem(const ModelGraph& model, const Slices& inputs, std::span<const Layer> layers);

/// Replaces the MLP's hidden layers, and the first row of its last, in one instance's parameters.
void start_as_sphere(const ModelGraph& model, std::size_t node, Pcg32 random, float* params);

}  // namespace kiln::detail
