#pragma once

#include "config/section.hpp"
#include "config/spec.hpp"

namespace kiln::detail {

/// Reads an encoding of all the model's inputs, and pads it unless `alignment` is 1. The caller lays out parameters.
/// It notes in `spec` what the encoding says of tiny-cuda-nn.
Encoding read_encoding(Section& section, int alignment, Spec& spec);

}  // namespace kiln::detail
