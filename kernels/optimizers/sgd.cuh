#pragma once

#include "optimizers/elements.cuh"

namespace kiln::device::optimizers {

KILN_DEVICE void apply(const StepArgs& step, const SgdArgs& /*args*/, const Settings& settings, StepState state) {
    const float rate = settings.learning_rate * state.rate_factor;
    for_each_item(step, state.outputs, [&](const Item& item) {
        const auto gradients = item.load(step.gradients);
        auto weights = item.load(step.params);
#pragma unroll
        for (int i = 0; i < kWide; ++i) {
            weights.at[i] -= rate * (gradients.at[i] + settings.l2_reg * weights.at[i]);
        }
        item.store_params(step, weights);
    });
}

}  // namespace kiln::device::optimizers
