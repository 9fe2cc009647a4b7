// Between a layer's stored matrix and its true shape, in which constant padding columns are a bias.
#pragma once

#include <kiln/model.hpp>

#include "ops/model_graph.hpp"

#include <span>

namespace kiln::detail {

/// `params` is the flat vector, of which the network's part is enough. Fails unless the model has such a layer.
LayerWeights read_layer(const ModelGraph& model, int index, std::span<const float> params);

/// `params` must hold the current weights: those that no output depends on stay, as do those of an unchanged bias.
/// An empty bias means zeros. A failure changes nothing.
void write_layer(const ModelGraph& model, int index, const LayerWeights& weights, std::span<float> params);

}  // namespace kiln::detail
