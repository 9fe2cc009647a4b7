#pragma once

#include "ops/activation.hpp"

namespace kiln::detail {

/// From an object with a `formula` of z. One that restates a built-in activation becomes that.
Activation read_formula_activation(Keys& keys);

}  // namespace kiln::detail
