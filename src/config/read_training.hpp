#pragma once

#include "config/section.hpp"
#include "config/spec.hpp"

namespace kiln::detail {

/// Fills in `loss`, `optimizer` and `training_problem`, once the parameters are laid out.
void read_training(Section& top, Spec& spec);

}  // namespace kiln::detail
