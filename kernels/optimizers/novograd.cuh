// Novograd: a block for each matrix, and a pass over the other parameters.
#pragma once

#include "optimizers/elements.cuh"
#include "optimizers/formulas.cuh"
#include "optimizers/matrices.cuh"

namespace kiln::device::optimizers {

/// Each is a layer of its own, which starts with its first gradient.
KILN_DEVICE void apply(const StepArgs& step, const NovogradElementsArgs& args, const Settings& settings,
                       StepState state) {
    const float rate = settings.learning_rate * state.rate_factor;
    for_each_item(step, state.outputs, [&](const Item& item) {
        const auto gradients = item.load(step.gradients);
        if (is_all_zeros(gradients)) return;
        auto weights = item.load(step.params);
        auto first = item.load(args.first_moments);
        auto second = item.load(args.second_moments);
#pragma unroll
        for (int i = 0; i < kWide; ++i) {
            const float gradient = clamp_magnitude(gradients.at[i], kLargestGradient);
            if (gradient == 0) continue;
            const float beta1 = second.at[i] == 0 ? 0.0F : settings.beta1;
            const float beta2 = second.at[i] == 0 ? 0.0F : settings.beta2;
            second.at[i] = beta2 * second.at[i] + (1 - beta2) * gradient * gradient;
            first.at[i] =
                beta1 * first.at[i] + (1 - beta1) * gradient * inverse_deviation(second.at[i], settings.epsilon);
            weights.at[i] = decayed(weights.at[i], rate, settings) - rate * first.at[i];
        }
        item.store_params(step, weights);
        item.store(args.first_moments, first);
        item.store(args.second_moments, second);
    });
}

KILN_DEVICE void apply(const StepArgs& step, const NovogradArgs& args, const Settings& settings, StepState state) {
    const Matrix matrix = args.matrices[blockIdx.y];
    if (state.rests(matrix)) return;
    const int count = matrix.rows * matrix.cols;
    const float* gradients = address_of<float>(step.gradients, matrix.first_param);
    float* weights = address_of<float>(step.params, matrix.first_param);
    float* first = address_of<float>(args.first_moments, matrix.first_param);
    const auto gradient = [&](int i) { return clamp_magnitude(gradients[i], kLargestGradient); };

    const float beta1 = state.step == 1 ? 0.0F : settings.beta1;
    const float beta2 = state.step == 1 ? 0.0F : settings.beta2;
    const float kept = beta2 * args.second_moments[blockIdx.y];  // Read before the barriers, written after them.
    const float second = kept + (1 - beta2) * static_cast<float>(sum_of_squares(count, gradient));
    if (threadIdx.x == 0) args.second_moments[blockIdx.y] = second;

    const float scale = (1 - beta1) * inverse_deviation(second, settings.epsilon);
    const float rate = settings.learning_rate * state.rate_factor;
    for (auto i = static_cast<int>(threadIdx.x); i < count; i += kThreads) {
        const float moment = beta1 * first[i] + scale * gradient(i);
        weights[i] = decayed(weights[i], rate, settings) - rate * moment;
        first[i] = moment;
    }
}

}  // namespace kiln::device::optimizers
