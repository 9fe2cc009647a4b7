// The ways in which a schedule may differ from the planner's own, by the names that reports and the cache use.
#pragma once

#include "schedule/schedule.hpp"

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace kiln::detail {

/// Choices such as `tiles=1`, with at most one for each name before the `=`. Empty for the planner's own.
using Candidate = std::set<std::string>;

/// `base`, with the candidate's choices made. Nothing if one of them is unknown.
std::optional<PlanChoices> choices_of(const Candidate& candidate, PlanChoices base = {});

/// Those that differ from it in one choice, the likeliest to gain first. For a deterministic model, only choices that
/// leave the arithmetic and its order alone.
std::vector<Candidate> neighbours_of(const Candidate& candidate, Operation operation, bool deterministic);

/// Equal for schedules that launch the same kernels in the same way.
std::string fingerprint_of(const Schedule& schedule);

}  // namespace kiln::detail
