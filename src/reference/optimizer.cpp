// The walk through the tree, and the wrappers.
#include "reference/optimizer.hpp"

#include "reference/optimizer_step.hpp"

namespace kiln::detail::reference {
namespace {

template <class... Kinds>
bool is_one_of(const OptimizerSpec& optimizer) {
    return (std::holds_alternative<Kinds>(optimizer.kind) || ...);
}

bool counts_its_own_steps(const OptimizerSpec& optimizer) {
    return optimizer.nested.empty() || is_one_of<Batched>(optimizer);
}

/// The part of a parent's slice that one of its children owns.
template <class T>
std::span<T> part_of(std::span<T> slice, const OptimizerSpec& parent, std::size_t child) {
    const OptimizerSpec& nested = parent.nested[child];
    return slice.subspan(static_cast<std::size_t>(nested.first_param - parent.first_param),
                         static_cast<std::size_t>(nested.n_params));
}

const char* average_name(const OptimizerSpec& optimizer) {
    return is_one_of<Ema>(optimizer)       ? "weights_ema"
           : is_one_of<Average>(optimizer) ? "weights_average"
                                           : "weights_lookahead";
}

/// As if the weights had always been these.
void start_average(const OptimizerSpec& optimizer, OptimizerState& state, std::span<const float> params) {
    state.arrays[average_name(optimizer)].assign(params.begin(), params.end());
    if (const auto* average = std::get_if<Average>(&optimizer.kind)) {
        std::vector<float>& samples = state.arrays["weights_samples"];
        samples.clear();
        for (std::uint32_t i = 0; i < average->n_samples; ++i)
            samples.insert(samples.end(), params.begin(), params.end());
    }
}

/// Overwrites those of `weights` for which an optimizer has inference weights of its own.
void overlay_averages(const OptimizerSpec& optimizer, const OptimizerState& state, std::span<float> weights) {
    if (is_one_of<Ema, Average, Lookahead>(optimizer)) {
        if (steps_taken(optimizer, state) > 0)
            std::ranges::copy(state.arrays.at(average_name(optimizer)), weights.begin());
        return;
    }
    for (std::size_t i = 0; i < state.nested.size(); ++i) {
        overlay_averages(optimizer.nested[i], state.nested[i], part_of(weights, optimizer, i));
    }
}

void run(const OptimizerStep& step);

/// Wrappers go by the count of steps, so they also take the parameters that rest in this one.
template <class Work>
void for_each_unfrozen(OptimizerStep step, Work work) {
    step.outputs = kAllOutputs;
    for_each_trained(step, work);
}

void step_nested(const OptimizerStep& step) {
    for (std::size_t i = 0; i < step.optimizer.nested.size(); ++i) {
        const OptimizerSpec& nested = step.optimizer.nested[i];
        OptimizerState& state = step.state.nested[i];
        run({step.spec, nested, state, part_of(step.params, step.optimizer, i),
             part_of(step.gradients, step.optimizer, i), step.rate_factor, steps_taken(nested, state) + 1, step.outputs,
             step.ranges, step.has_rows});
    }
}

void take_step(const CompositeOptimizer& /*composite*/, const OptimizerStep& step) {
    step_nested(step);
}

void take_step(const ExponentialDecay& decay, OptimizerStep step) {
    const std::int64_t before = step.number - 1;
    double& factor = step.state.scalars.try_emplace("learning_rate_factor", 1).first->second;
    if (before == 0) factor = 1;
    if (decay.decay_start <= before && before <= decay.decay_end &&
        (before - decay.decay_start) % decay.decay_interval == 0) {
        factor = static_cast<float>(factor) * decay.decay_base;
    }
    step.rate_factor *= static_cast<float>(factor);
    step_nested(step);
}

void take_step(const Ema& ema, const OptimizerStep& step) {
    step_nested(step);
    std::vector<float> source(step.params.begin(), step.params.end());
    overlay_averages(step.optimizer.nested.front(), step.state.nested.front(), source);
    const std::span<float> average = step.per_param("weights_ema");
    const double share = step.share_of_latest(ema.decay);
    for_each_unfrozen(step, [&](std::size_t i) { average[i] = blend(average[i], source[i], share); });
}

void take_step(const Average& settings, const OptimizerStep& step) {
    if (step.number == 1) start_average(step.optimizer, step.state, step.params);
    step_nested(step);
    const std::span<float> average = step.per_param("weights_average");
    const auto slot = static_cast<std::size_t>(step.number % settings.n_samples);
    const std::span<float> oldest =
        step.per_param("weights_samples", settings.n_samples).subspan(slot * average.size());
    for_each_unfrozen(step, [&](std::size_t i) {
        average[i] += (step.params[i] - oldest[i]) / static_cast<float>(settings.n_samples);
        oldest[i] = step.params[i];
    });
}

void take_step(const Lookahead& lookahead, const OptimizerStep& step) {
    const std::span<float> slow = step.per_param("weights_lookahead");
    if ((step.number - 1) % lookahead.n_steps == 0) {
        for_each_unfrozen(step, [&](std::size_t i) {
            if (step.number == 1) slow[i] = step.params[i];
            step.params[i] = (1 - lookahead.alpha) * slow[i] + lookahead.alpha * step.params[i];
            slow[i] = step.params[i];
        });
    }
    step_nested(step);
}

void take_step(const Batched& batched, OptimizerStep step) {
    const std::span<float> mean = step.per_param("averaged_gradients");
    if ((step.number - 1) % batched.batch_size_multiplier == 0) {
        std::ranges::fill(mean, 0.0F);
        step.state.batch_outputs = 0;
    }
    step.outputs = step.state.batch_outputs |= step.outputs;
    for_each_unfrozen(
        step, [&](std::size_t i) { mean[i] += step.gradients[i] / static_cast<float>(batched.batch_size_multiplier); });
    if (step.number % batched.batch_size_multiplier != 0) return;
    step.gradients = mean;
    step_nested(step);
}

void run(const OptimizerStep& step) {
    step.state.nested.resize(step.optimizer.nested.size());
    std::visit([&](const auto& settings) { take_step(settings, step); }, step.optimizer.kind);
    if (counts_its_own_steps(step.optimizer)) step.state.scalars["current_step"] = static_cast<double>(step.number);
}

}  // namespace

void optimize(const Spec& spec, OptimizerState& state, std::span<float> params, std::span<const float> gradients,
              OutputSet outputs, const unsigned* has_rows) {
    const std::vector<TrainedRange> ranges = trained_ranges(spec);
    run({spec, spec.optimizer, state, params, gradients, 1, steps_taken(spec.optimizer, state) + 1, outputs, ranges,
         has_rows});
}

void inference_weights(const Spec& spec, const OptimizerState& state, std::span<const float> params,
                       std::span<float> weights) {
    std::ranges::copy(params, weights.begin());
    overlay_averages(spec.optimizer, state, weights);
}

void restart_averages(const OptimizerSpec& optimizer, OptimizerState& state, std::span<const float> params) {
    if (is_one_of<Ema, Average, Lookahead>(optimizer)) start_average(optimizer, state, params);
    for (std::size_t i = 0; i < state.nested.size(); ++i)
        restart_averages(optimizer.nested[i], state.nested[i], part_of(params, optimizer, i));
}

std::int64_t steps_taken(const OptimizerSpec& optimizer, const OptimizerState& state) {
    if (!counts_its_own_steps(optimizer)) {
        return state.nested.empty() ? 0 : steps_taken(optimizer.nested.front(), state.nested.front());
    }
    const auto found = state.scalars.find("current_step");
    return found == state.scalars.end() ? 0 : static_cast<std::int64_t>(found->second);
}

}  // namespace kiln::detail::reference
