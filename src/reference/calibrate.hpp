#pragma once

#include <kiln/view.hpp>

#include "config/spec.hpp"
#include "reference/recipe.hpp"

#include <vector>

namespace kiln::detail::reference {

/// Parameters that are exact in the model's precision, and scaled to keep every layer lively on rows like these.
std::vector<float> calibrate_params(const Spec& spec, const ConstView& sample, Recipe recipe);

}  // namespace kiln::detail::reference
