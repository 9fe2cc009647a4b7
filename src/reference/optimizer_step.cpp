#include "reference/optimizer_step.hpp"

#include "base/integers.hpp"
#include "reference/rows.hpp"

#include <limits>

namespace kiln::detail::reference {
namespace {

/// Adam's correction for a parameter's step count. Counts repeat, so recent answers are kept.
class BiasCorrection {
public:
    explicit BiasCorrection(const Adam& adam) : beta1_(adam.beta1), beta2_(adam.beta2) {}

    float operator()(std::uint32_t count) {
        Known& known = known_[count % known_.size()];
        if (known.count != count) {
            known = {count, static_cast<float>(std::sqrt(1 - std::pow(beta2_, count)) / (1 - std::pow(beta1_, count)))};
        }
        return known.correction;
    }

private:
    struct Known {
        std::uint32_t count = 0;
        float correction = 0;
    };

    double beta1_;
    double beta2_;
    std::vector<Known> known_ = std::vector<Known>(1024);
};

}  // namespace

std::vector<SliceMatrix> matrices_of(const OptimizerStep& step) {
    std::vector<SliceMatrix> matrices;
    for (const Layer& layer : step.spec.layers) {
        const std::int64_t first = layer.param_offset - step.optimizer.first_param;
        if (first < 0 || first >= step.optimizer.n_params) continue;
        matrices.push_back({static_cast<std::size_t>(first), static_cast<std::size_t>(layer.stored_outputs),
                            static_cast<std::size_t>(layer.inputs)});
    }
    return matrices;
}

void for_ranges(std::size_t count, std::size_t grain, const std::function<void(std::size_t, std::size_t)>& work) {
    const auto tasks = static_cast<std::int64_t>(divide_up(count, grain));
    share_tasks(tasks, threads_for(tasks), [&](int /*thread*/, std::int64_t task) {
        const std::size_t first = static_cast<std::size_t>(task) * grain;
        work(first, std::min(first + grain, count));
    });
}

void take_step(const Sgd& sgd, const OptimizerStep& step) {
    const float rate = sgd.learning_rate * step.rate_factor;
    for_each_trained(
        step, [&](std::size_t i) { step.params[i] -= rate * (step.gradients[i] + sgd.l2_reg * step.params[i]); });
}

void take_step(const Adam& adam, const OptimizerStep& step) {
    const std::span<float> m = step.per_param("first_moments");
    const std::span<float> v = step.per_param("second_moments");
    std::vector<std::uint32_t>& counts = step.state.counts["param_steps"];
    counts.resize(step.params.size());
    const std::vector<SliceMatrix> matrices = matrices_of(step);
    const std::size_t matrix_params = matrices.empty() ? 0 : matrices.back().end();
    const double progress = (1.0 - adam.beta2) * static_cast<double>(step.number);
    const auto least_alpha = static_cast<float>(0.1 - 0.1 / (progress + 1));
    const auto most_alpha = static_cast<float>(0.1 + 0.1 / progress);
    const auto clip = [](float value, float most) { return most == 0 ? value : std::clamp(value, -most, most); };

    for_ranges(step.params.size(), std::size_t{1} << 16, [&](std::size_t first, std::size_t end) {
        BiasCorrection correction(adam);
        for (std::size_t i = first; i < end; ++i) {
            if (step.rests(i)) continue;
            const bool in_matrix = step.in_instance(i) < matrix_params;
            if (in_matrix ? !adam.optimize_matrix_params : !adam.optimize_non_matrix_params) continue;
            if (!in_matrix && adam.skip_zero_grad_non_matrix_params && step.gradients[i] == 0) continue;

            const float w = step.params[i];
            const float regularized = step.gradients[i] + (in_matrix ? adam.l2_reg : adam.non_matrix_l2_reg) * w;
            const float g = OptimizerStep::bounded(clip(regularized, adam.gradient_clipping_magnitude));
            m[i] = adam.beta1 * m[i] + (1 - adam.beta1) * g;
            v[i] = adam.beta2 * v[i] + (1 - adam.beta2) * g * g;
            if (counts[i] < std::numeric_limits<std::uint32_t>::max()) ++counts[i];

            float rate = adam.learning_rate * step.rate_factor * correction(counts[i]);
            if (!in_matrix) rate *= adam.non_matrix_learning_rate_factor;
            float alpha = rate / deviation(v[i], adam.epsilon);
            if (adam.adabound) alpha = std::clamp(alpha, least_alpha, most_alpha);
            step.params[i] = clip(decay_weight(adam, w, rate) - alpha * m[i], adam.clipping_magnitude);
        }
    });
}

void take_step(const Novograd& novograd, const OptimizerStep& step) {
    const std::vector<SliceMatrix> matrices = matrices_of(step);
    const std::span<float> m = step.per_param("first_moments");
    const std::span<float> v = step.array("per_layer_second_moments", matrices.size());
    const double first_share = step.number == 1 ? 1 : 1.0 - novograd.beta1;
    const double second_share = step.number == 1 ? 1 : 1.0 - novograd.beta2;
    const float rate = novograd.learning_rate * step.rate_factor;

    for (std::size_t layer = 0; layer < matrices.size(); ++layer) {
        const SliceMatrix& matrix = matrices[layer];
        if (step.rests(matrix.first)) continue;
        double squares = 0;
        for (std::size_t i = matrix.first; i < matrix.end(); ++i) {
            const double g = OptimizerStep::bounded(step.gradients[i]);
            squares += g * g;
        }
        v[layer] = blend(v[layer], static_cast<float>(squares), second_share);
        const float divisor = deviation(v[layer], novograd.epsilon);
        const auto update = [&](std::size_t i) {
            m[i] = blend(m[i], OptimizerStep::bounded(step.gradients[i]) / divisor, first_share);
            step.params[i] = decay_weight(novograd, step.params[i], rate) - rate * m[i];
        };
        for_each_trained(step, update, matrix.first, matrix.end());
    }

    // Each other parameter is a layer of its own, which starts with its first gradient.
    const std::size_t first = matrices.empty() ? 0 : matrices.back().end();
    if (first == step.params.size()) return;
    const std::span<float> own_v = step.array("non_matrix_second_moments", step.params.size() - first);
    const auto update = [&](std::size_t i) {
        const std::size_t element = i - first;
        const float g = OptimizerStep::bounded(step.gradients[i]);
        if (g == 0) return;
        const bool starts = own_v[element] == 0;
        own_v[element] = blend(own_v[element], g * g, starts ? 1 : 1.0 - novograd.beta2);
        m[i] = blend(m[i], g / deviation(own_v[element], novograd.epsilon), starts ? 1 : 1.0 - novograd.beta1);
        step.params[i] = decay_weight(novograd, step.params[i], rate) - rate * m[i];
    };
    for_each_trained(step, update, first);
}

}  // namespace kiln::detail::reference
