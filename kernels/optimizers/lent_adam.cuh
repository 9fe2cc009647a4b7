// PyTorch's Adam in one pass over memory, which reads only the gradient of table entries that it skips.
#pragma once

#include "optimizers/lent_arguments.cuh"
#include "prelude.cuh"
#include "ptx/vote.cuh"
#include "vectors.cuh"

namespace kiln::device {

class LentAdam {
public:
    KILN_DEVICE explicit LentAdam(const LentAdamArgs& args)
        : args_(args),
          rate_factor_(args.rate_factor != nullptr ? *args.rate_factor : 1),
          gradient_factor_((args.maximizes ? -1.0F : 1.0F) / (args.loss_scale != nullptr ? *args.loss_scale : 1)),
          first_unbias_(1 / share_so_far(args.first_share)),
          second_unbias_(1 / share_so_far(args.second_share)) {}

    /// Those of the four parameters from `param` on that belong to the run. Its instance starts at `origin`.
    KILN_DEVICE void update_four(const LentRun& run, i64 origin, i64 param) const {
        const i64 place = origin + param;
        if (!args_.is_aligned || param < run.first || param + 4 > run.end) {
#pragma unroll 1
            for (int i = 0; i < 4; ++i) {
                if (param + i < run.first || param + i >= run.end) continue;
                update(run, args_.gradients[place + i], args_.params[place + i], args_.first_moments[place + i],
                       args_.second_moments[place + i]);
            }
            return;
        }
        const auto four_at = [&](const float* vector) { return *reinterpret_cast<const Four*>(vector + place); };
        const Four gradients = four_at(args_.gradients);
        const bool is_reached =
            gradients.at[0] != 0 || gradients.at[1] != 0 || gradients.at[2] != 0 || gradients.at[3] != 0;
        // Memory is slow to write less than 64 bytes, so four lanes skip theirs only together.
        if (run.is_sparse && !ptx::holds_nearby(is_reached, static_cast<int>(place / 4 % 4))) return;
        Four weights = four_at(args_.params);
        Four first = four_at(args_.first_moments);
        Four second = four_at(args_.second_moments);
#pragma unroll
        for (int i = 0; i < 4; ++i) update(run, gradients.at[i], weights.at[i], first.at[i], second.at[i]);
        store_whole(args_.params + place, weights);
        store_whole(args_.first_moments + place, first);
        store_whole(args_.second_moments + place, second);
    }

private:
    using Four = Vector<float, 4>;

    /// 1 - beta^t, for this step's t.
    [[nodiscard]] KILN_DEVICE float share_so_far(float share) const {
        return -expm1f((*args_.steps + 1) * log1pf(-share));
    }

    KILN_DEVICE void update(const LentRun& run, float gradient, float& weight, float& first, float& second) const {
        if (run.is_sparse && gradient == 0) return;
        const float rate = run.rate * rate_factor_;
        gradient *= gradient_factor_;
        if (args_.decouples_decay) {
            weight -= rate * run.weight_decay * weight;
        } else {
            gradient += run.weight_decay * weight;
        }
        first += args_.first_share * (gradient - first);
        second += args_.second_share * (gradient * gradient - second);
        weight -= rate * first_unbias_ * first / (sqrtf(second * second_unbias_) + args_.epsilon);
    }

    const LentAdamArgs& args_;
    float rate_factor_;
    float gradient_factor_;
    float first_unbias_;
    float second_unbias_;
};

KILN_DEVICE void run_lent_adam(const LentAdamArgs& args) {
    if (args.skips != nullptr && *args.skips != 0) return;
    const i64 thread = i64{blockIdx.x} * blockDim.x + threadIdx.x;
    if (args.n_runs == 0) {
        if (thread == 0) *args.steps += 1;
        return;
    }
    const LentAdam adam(args);
#pragma unroll 1
    for (i64 instance = blockIdx.y; instance < args.n_instances; instance += gridDim.y) {
#pragma unroll 1
        for (int number = 0; number < args.n_runs; ++number) {
            const LentRun run = args.runs[number];
#pragma unroll 1
            for (i64 four = run.first / 4 + thread; 4 * four < run.end; four += i64{gridDim.x} * blockDim.x)
                adam.update_four(run, instance * args.instance_params, 4 * four);
        }
    }
}

}  // namespace kiln::device
