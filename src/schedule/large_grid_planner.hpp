// What pays only for a large grid: binning its rows, sorting its updates, and marking its gradient.
#pragma once

#include "schedule/choices.hpp"
#include "stages/plan.hpp"

namespace kiln::detail {

/// Ahead of a fused stage that encodes its rows, and of any lookups before it.
void add_binning_stages(Plan& plan, const PlanChoices& choices);

/// Whether scratch holds the updates of enough levels at once to repay the launches of a sort.
bool has_room_to_sort(const Plan& plan, const Encoding& grid);

/// Gives a level's job its slices, unless the level's updates cannot be sorted.
void cut_into_slices(device::LevelJob& job, const Plan& plan, const Encoding& grid);

/// For jobs that have slices.
void add_update_stages(Plan& plan, std::vector<device::LevelJob> jobs, const PlanChoices& choices);

/// A grid's levels, if they are so large that a batch reaches little of them.
device::ParamRun markable_params(const Grid& grid, const PlanChoices& choices);

/// The parameters whose gradients are marked where they are not zero. Empty unless a table is very large.
device::ParamRun marked_params(const ModelGraph& model, const PlanChoices& choices);

}  // namespace kiln::detail
