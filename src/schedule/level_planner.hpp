// Plans the launches in which a block takes one level of a grid.
#pragma once

#include "schedule/choices.hpp"
#include "stages/plan.hpp"

namespace kiln::detail {

/// How each grid is looked up in place, and whether its gradient has marks.
void choose_for_grids(Plan& plan, const PlanChoices& choices);

/// Looks features up ahead of the network, for the grids where that pays. Adds nothing if there are none.
void add_gather_stages(Plan& plan, const PlanChoices& choices);

/// From the gradient of the features to that of the tables.
void add_scatter_stages(Plan& plan, const PlanChoices& choices);

}  // namespace kiln::detail
