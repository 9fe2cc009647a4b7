#include "runtime/optimizer/settings.hpp"

namespace kiln::detail {
namespace {

using device::optimizers::Settings;

template <class Kind>
Settings moment_settings(const Kind& kind) {
    return {.learning_rate = kind.learning_rate,
            .beta1 = kind.beta1,
            .beta2 = kind.beta2,
            .epsilon = kind.epsilon,
            .relative_decay = kind.relative_decay,
            .absolute_decay = kind.absolute_decay};
}

struct SettingsOf {
    Settings operator()(const Sgd& sgd) const { return {.learning_rate = sgd.learning_rate, .l2_reg = sgd.l2_reg}; }
    Settings operator()(const Novograd& novograd) const { return moment_settings(novograd); }
    Settings operator()(const Ema& ema) const { return {.blend = ema.decay}; }
    Settings operator()(const Average& average) const { return {.period = average.n_samples}; }
    Settings operator()(const Lookahead& ahead) const { return {.blend = ahead.alpha, .period = ahead.n_steps}; }
    Settings operator()(const Batched& batched) const { return {.period = batched.batch_size_multiplier}; }
    Settings operator()(const CompositeOptimizer&) const { return {}; }

    Settings operator()(const ExponentialDecay& decay) const {
        return {.blend = decay.decay_base,
                .period = decay.decay_interval,
                .decay_start = decay.decay_start,
                .decay_end = decay.decay_end};
    }

    Settings operator()(const Adam& adam) const {
        Settings settings = moment_settings(adam);
        settings.l2_reg = adam.l2_reg;
        settings.non_matrix_l2_reg = adam.non_matrix_l2_reg;
        settings.clipping_magnitude = adam.clipping_magnitude;
        settings.gradient_clipping_magnitude = adam.gradient_clipping_magnitude;
        settings.non_matrix_learning_rate_factor = adam.non_matrix_learning_rate_factor;
        settings.adabound = adam.adabound;
        settings.optimize_matrix_params = adam.optimize_matrix_params;
        settings.optimize_non_matrix_params = adam.optimize_non_matrix_params;
        settings.skip_zero_grad_non_matrix_params = adam.skip_zero_grad_non_matrix_params;
        return settings;
    }

    Settings operator()(const Shampoo& shampoo) const {
        Settings settings = moment_settings(shampoo);
        settings.l2_reg = shampoo.l2_reg;
        settings.beta3 = shampoo.beta3;
        settings.beta_shampoo = shampoo.beta_shampoo;
        settings.identity = shampoo.identity;
        settings.cg_on_momentum = shampoo.cg_on_momentum;
        settings.frobenius_normalization = shampoo.frobenius_normalization;
        return settings;
    }
};

}  // namespace

Settings device_settings(const OptimizerSpec& optimizer) {
    return std::visit(SettingsOf{}, optimizer.kind);
}

}  // namespace kiln::detail
