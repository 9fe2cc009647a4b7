// Where tiny-cuda-nn puts an encoding's padding columns. They meet weights, so trained parameters depend on it.
#pragma once

#include "ops/encoding.hpp"
#include "ops/mlp.hpp"

#include <optional>
#include <vector>

namespace kiln::detail {

/// Pads to a multiple of `alignment` and of the features a level of every grid inside.
void align(Encoding& encoding, int alignment);

/// Pads the parts of a composite against each other, and returns its width. The parts of a sum or a product may
/// still differ in width.
int align_parts(Composite& composite);

/// Of an encoding that is no composite: where its padding and its features start.
int first_padding_column(const Encoding& encoding);
int first_feature_column(const Encoding& encoding);

/// For each column, the value that it holds whatever the input, if it is padding.
using Constants = std::vector<std::optional<float>>;

/// Of the columns that a layer takes, given the features of its MLP.
Constants constant_inputs(const Encoding& features, const Layer& layer);

}  // namespace kiln::detail
