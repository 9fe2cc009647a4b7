// The order in which a pass runs its subgraphs, and where each finds its inputs and leaves its results.
#pragma once

#include "schedule/schedule.hpp"

#include <functional>

namespace kiln::detail {

struct StepList {
    std::vector<Step> steps;
    int area_columns = 0;
};

/// The number of the plan for one pass of one subgraph.
using PlanNumbers = std::function<std::size_t(Operation, std::size_t subgraph)>;

StepList list_steps(Operation operation, const ModelGraph& model, std::span<const Subgraph> subgraphs, Wanted wanted,
                    const PlanNumbers& plan_number);

}  // namespace kiln::detail
