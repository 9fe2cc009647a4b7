#pragma once

#include "config/section.hpp"
#include "config/spec.hpp"

namespace kiln::detail {

/// Reads an encoding of all the model's inputs, and pads it unless `alignment` is 1. The caller lays out parameters.
Encoding read_encoding(Section& section, int n_inputs, int alignment);

}  // namespace kiln::detail
