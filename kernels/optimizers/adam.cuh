// Adam in one pass over memory, which reads only the gradient of table entries that it skips.
#pragma once

#include "marked_params.cuh"
#include "optimizers/elements.cuh"
#include "optimizers/formulas.cuh"
#include "ptx/vote.cuh"

namespace kiln::device::optimizers {

/// The update of one parameter, with all that is the same for every parameter worked out once.
class AdamRule {
public:
    KILN_DEVICE AdamRule(const Settings& settings, StepState state)
        : settings_(settings),
          rate_(settings.learning_rate * state.rate_factor),
          log_beta1_(logf(settings.beta1)),
          log_beta2_(logf(settings.beta2)),
          progress_((1 - settings.beta2) * static_cast<float>(state.step)),
          largest_gradient_(settings.gradient_clipping_magnitude == 0
                                ? kLargestGradient
                                : fminf(settings.gradient_clipping_magnitude, kLargestGradient)) {}

    KILN_DEVICE void update(bool is_matrix, float gradient, u32 count, float& weight, float& first,
                            float& second) const {
        gradient += (is_matrix ? settings_.l2_reg : settings_.non_matrix_l2_reg) * weight;
        gradient = clamp_magnitude(gradient, largest_gradient_);
        first = settings_.beta1 * first + (1 - settings_.beta1) * gradient;
        second = settings_.beta2 * second + (1 - settings_.beta2) * gradient * gradient;

        const auto k = static_cast<float>(count);
        const float rate = (is_matrix ? rate_ : rate_ * settings_.non_matrix_learning_rate_factor) *
                           ptx::sqrt(one_minus_power(log_beta2_, k)) * ptx::reciprocal(one_minus_power(log_beta1_, k));
        float own_rate = rate * inverse_deviation(second, settings_.epsilon);
        if (settings_.adabound) {
            own_rate = fminf(fmaxf(own_rate, 0.1F * progress_ * ptx::reciprocal(progress_ + 1)),
                             0.1F + 0.1F * ptx::reciprocal(progress_));
        }
        weight = decayed(weight, rate, settings_) - own_rate * first;
        if (settings_.clipping_magnitude != 0) weight = clamp_magnitude(weight, settings_.clipping_magnitude);
    }

private:
    const Settings& settings_;
    float rate_;
    float log_beta1_;
    float log_beta2_;
    float progress_;
    float largest_gradient_;
};

KILN_DEVICE void apply(const StepArgs& step, const AdamArgs& args, const Settings& settings, StepState state) {
    using Count = unsigned short;
    const AdamRule rule(settings, state);
    const bool has_long_counts = state.step > 0xFFFF || step.nodes[step.node].has_long_counts;

    const auto update = [&](const Item& item) {
        if (!(item.is_matrix ? settings.optimize_matrix_params : settings.optimize_non_matrix_params)) return;
        const bool skips_zeros = !item.is_matrix && settings.skip_zero_grad_non_matrix_params;
        const auto gradients = item.load(step.gradients);
        // Memory is slow to write less than 64 bytes, so four lanes skip theirs only together.
        if (skips_zeros && args.is_large && !ptx::holds_nearby(!is_all_zeros(gradients), item.param / kWide % 4))
            return;

        auto weights = item.load(step.params);
        Item first_moments = item;
        Item second_moments = item;
        first_moments.param = moment_index(item.param, 0);
        second_moments.param = moment_index(item.param, 1);
        auto first = first_moments.load(args.moments);
        auto second = second_moments.load(args.moments);
        auto low = item.load<Count>(args.low_counts);
        auto high = has_long_counts ? item.load<Count>(args.high_counts) : decltype(low){};
        bool carried = false;
#pragma unroll
        for (int i = 0; i < kWide; ++i) {
            if (skips_zeros && gradients.at[i] == 0) continue;
            u32 count = u32{high.at[i]} << 16 | low.at[i];
            if (count != ~0U) ++count;
            low.at[i] = static_cast<Count>(count);
            high.at[i] = static_cast<Count>(count >> 16);
            carried |= low.at[i] == 0;
            rule.update(item.is_matrix, gradients.at[i], count, weights.at[i], first.at[i], second.at[i]);
        }
        item.store_params(step, weights);
        first_moments.store(args.moments, first);
        second_moments.store(args.moments, second);
        item.store(args.low_counts, low);
        if (carried) item.store(args.high_counts, high);
    };
    if (args.marks.touched == nullptr) return for_each_item(step, state.outputs, update);
    const Run& run = *step.runs;
    if ((run.outputs & state.outputs) == 0) return;
    for_each_marked<false>(args.marks, !settings.skip_zero_grad_non_matrix_params, [&](i64 param) {
        update(Item{true, param, false, {run.mirror, run.mirror_origin}});
    });
}

}  // namespace kiln::device::optimizers
