// The wrappers that keep an array: EMA, Average, Lookahead and Batched. They go by the count of steps, so they also
// take the parameters that rest in this one.
#pragma once

#include "optimizers/elements.cuh"
#include "optimizers/formulas.cuh"

namespace kiln::device::optimizers {

/// For a pass that follows those of the source's wrapper.
KILN_DEVICE Array weights_of(const StepArgs& step, const Source& source) {
    if (source.node == kNone) return source.weights;
    const StepState state = state_of(step, source.node);
    return state.is_due || state.step > 1 ? source.weights : step.params;
}

KILN_DEVICE void apply(const StepArgs& step, const PublishArgs& args, const Settings& /*settings*/,
                       StepState /*state*/) {
    const Array source = weights_of(step, args.source);
    for_each_item(step, kEveryOutput, [&](const Item& item) { item.store(args.inference, item.load(source)); });
}

KILN_DEVICE void run_pass(const StepArgs& step, const RestartArgs& args) {
    for_each_item(step, kEveryOutput, [&](const Item& item) {
        const auto weights = item.load(step.params);
        for (i64 slot = 0; slot < args.n_slots; ++slot)
            item.store({args.slots.data, args.slots.origin - slot * args.slot_stride}, weights);
    });
}

KILN_DEVICE void apply(const StepArgs& step, const EmaArgs& args, const Settings& settings, StepState state) {
    const Array source = weights_of(step, args.source);
    const Mix mix(settings.blend, state.step);
    for_each_item(step, kEveryOutput, [&](const Item& item) {
        const auto weights = item.load(source);
        auto average = item.load(args.average);
#pragma unroll
        for (int i = 0; i < kWide; ++i) average.at[i] = mix(average.at[i], weights.at[i]);
        item.store(args.average, average);
        if (args.inference.data != nullptr) item.store(args.inference, average);
    });
}

KILN_DEVICE void apply(const StepArgs& step, const AverageArgs& args, const Settings& settings, StepState state) {
    Array slot = args.samples;
    slot.origin -= state.step % settings.period * args.slot_stride;
    const auto n_samples = static_cast<float>(settings.period);
    for_each_item(step, kEveryOutput, [&](const Item& item) {
        const auto weights = item.load(step.params);
        const auto oldest = item.load(slot);
        auto average = item.load(args.average);
#pragma unroll
        for (int i = 0; i < kWide; ++i) average.at[i] += (weights.at[i] - oldest.at[i]) / n_samples;
        item.store(slot, weights);
        item.store(args.average, average);
    });
}

KILN_DEVICE void apply(const StepArgs& step, const LookaheadArgs& args, const Settings& settings, StepState state) {
    if ((state.step - 1) % settings.period != 0) return;
    const Array slow_weights = state.step == 1 ? step.params : args.slow_weights;
    for_each_item(step, kEveryOutput, [&](const Item& item) {
        auto weights = item.load(step.params);
        const auto slow = item.load(slow_weights);
#pragma unroll
        for (int i = 0; i < kWide; ++i) {
            weights.at[i] = (1 - settings.blend) * slow.at[i] + settings.blend * weights.at[i];
        }
        item.store_params(step, weights);
        item.store(args.slow_weights, weights);
    });
}

KILN_DEVICE void apply(const StepArgs& step, const BatchedArgs& args, const Settings& settings, StepState state) {
    const bool begins_batch = (state.step - 1) % settings.period == 0;
    const auto batches = static_cast<float>(settings.period);
    for_each_item(step, kEveryOutput, [&](const Item& item) {
        const auto gradients = item.load(step.gradients);
        auto mean = begins_batch ? decltype(gradients){} : item.load(args.mean);
#pragma unroll
        for (int i = 0; i < kWide; ++i) mean.at[i] += gradients.at[i] / batches;
        item.store(args.mean, mean);
    });
}

}  // namespace kiln::device::optimizers
