#include "runtime/optimizer/optimizer.hpp"

#include "reference/optimizer.hpp"
#include "runtime/optimizer/state_layout.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::detail {
namespace {

class CpuOptimizer final : public Optimizer {
public:
    CpuOptimizer(const Spec& spec, const OptimizerTargets& targets)
        : spec_(spec),
          targets_(targets),
          size_(static_cast<std::size_t>(spec.n_params)),
          state_(completed(spec.optimizer, {})) {}

    void step(Origin origin, Stream /*stream*/) override {
        const std::span gradients(targets_.gradients, size_);
        apply(gradients, std::ranges::all_of(gradients, [](float g) { return std::isfinite(g); }), origin);
    }

    void step_on(const device::StepSums& sums, Stream /*stream*/) override {
        apply({sums.gradients, size_}, sums.record->non_finite == 0, Origin::recorded);
    }

    void set_hyperparameters(const OptimizerSpec& spec, Stream /*stream*/) override {
        check_same_state(spec_, spec);
        spec_.optimizer = spec;
    }

    void restart_averages(Stream /*stream*/) override {
        reference::restart_averages(spec_.optimizer, state_, {targets_.params, size_});
    }

    [[nodiscard]] StepCounts counts(Stream /*stream*/) const override { return counts_; }
    [[nodiscard]] OptimizerState state(Stream /*stream*/) const override { return state_; }

    void restore(const OptimizerState& state, StepCounts counts, Stream /*stream*/) override {
        check_state(spec_, state);
        state_ = completed(spec_.optimizer, state);
        counts_ = counts;
        publish();
    }

private:
    void apply(std::span<const float> gradients, bool is_finite, Origin origin) {
        ++(is_finite ? counts_.applied : counts_.skipped);
        if (!is_finite) return;
        const bool is_known = origin == Origin::recorded && targets_.gradient_outputs != nullptr;
        reference::optimize(spec_, state_, {targets_.params, size_}, gradients,
                            is_known ? *targets_.gradient_outputs : kAllOutputs,
                            origin == Origin::recorded ? targets_.has_rows : nullptr);
        publish();
    }

    [[nodiscard]] OptimizerState completed(const OptimizerSpec& optimizer, const OptimizerState& saved) const {
        const std::int64_t steps = reference::steps_taken(optimizer, saved);
        OptimizerState state{state_scalars(optimizer, steps, rate_factor_of(saved))};
        for (const StateArray& array : state_arrays(spec_, optimizer)) {
            state.arrays[array.name] = restored_values(array, saved, steps, [&] {
                const float* first = targets_.params + optimizer.first_param;
                return std::vector(first, first + optimizer.n_params);
            });
        }
        if (std::holds_alternative<Adam>(optimizer.kind)) {
            state.counts[kParamSteps] = restored_param_steps(optimizer, saved);
        }
        for (std::size_t i = 0; i < optimizer.nested.size(); ++i) {
            state.nested.push_back(completed(optimizer.nested[i], nested_state(saved, i)));
        }
        return state;
    }

    void publish() const {
        if (!averages_weights(spec_.optimizer)) return;
        reference::inference_weights(spec_, state_, {targets_.params, size_}, {targets_.inference_params, size_});
    }

    Spec spec_;
    OptimizerTargets targets_;
    std::size_t size_;
    OptimizerState state_;
    StepCounts counts_;
};

}  // namespace

bool averages_weights(const OptimizerSpec& spec) {
    return keeps_inference_weights(spec) || std::ranges::any_of(spec.nested, averages_weights);
}

std::unique_ptr<Optimizer> make_cpu_optimizer(const Spec& spec, const OptimizerTargets& targets) {
    return std::make_unique<CpuOptimizer>(spec, targets);
}

}  // namespace kiln::detail
