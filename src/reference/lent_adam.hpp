#pragma once

#include "optimizers/lent_arguments.cuh"

#include <cmath>
#include <span>

namespace kiln::detail::reference {

/// What one launch of the kernel does, in doubles.
inline void lent_adam(const device::LentAdamArgs& args) {
    if (args.skips != nullptr && *args.skips != 0) return;
    if (args.n_runs == 0) *args.steps += 1;
    const double beta1 = 1 - double{args.first_share};
    const double beta2 = 1 - double{args.second_share};
    const double first_correction = 1 - std::pow(beta1, *args.steps + 1);
    const double second_correction = 1 - std::pow(beta2, *args.steps + 1);
    const double scale = (args.maximizes ? -1.0 : 1.0) * (args.loss_scale != nullptr ? *args.loss_scale : 1);
    for (long long instance = 0; instance < args.n_instances; ++instance) {
        const long long origin = instance * args.instance_params;
        for (const device::LentRun& run : std::span(args.runs, args.n_runs)) {
            const double rate = run.rate * (args.rate_factor != nullptr ? *args.rate_factor : 1);
            for (long long i = origin + run.first; i < origin + run.end; ++i) {
                if (run.is_sparse && args.gradients[i] == 0) continue;
                const double decay = double{run.weight_decay} * args.params[i];
                const double gradient = args.gradients[i] / scale + (args.decouples_decay ? 0 : decay);
                const double first = beta1 * args.first_moments[i] + (1 - beta1) * gradient;
                const double second = beta2 * args.second_moments[i] + (1 - beta2) * gradient * gradient;
                const double move = first / first_correction / (std::sqrt(second / second_correction) + args.epsilon);
                args.params[i] =
                    static_cast<float>(args.params[i] - rate * (move + (args.decouples_decay ? decay : 0)));
                args.first_moments[i] = static_cast<float>(first);
                args.second_moments[i] = static_cast<float>(second);
            }
        }
    }
}

}  // namespace kiln::detail::reference
