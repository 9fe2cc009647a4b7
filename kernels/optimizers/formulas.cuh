// Arithmetic that several optimizers share.
#pragma once

#include "optimizers/arguments.cuh"
#include "scalar.cuh"

namespace kiln::device::optimizers {

/// The squares of the largest matrix of such gradients still have a finite sum.
constexpr float kLargestGradient = 1e14F;

KILN_DEVICE float clamp_magnitude(float value, float most) {
    return fminf(fmaxf(value, -most), most);
}

KILN_DEVICE float decayed(float weight, float rate, const Settings& settings) {
    return (1 - settings.relative_decay * rate) * weight - copysignf(settings.absolute_decay * rate, weight);
}

/// 1 / (sqrt(v) + epsilon), which stays finite when both are 0.
KILN_DEVICE float inverse_deviation(float second_moment, float epsilon) {
    return ptx::reciprocal(fmaxf(ptx::sqrt(second_moment) + epsilon, 1e-19F));
}

/// 1 - beta^k, to about 20 bits. Near 0 the subtraction would cancel, so a series takes over.
KILN_DEVICE float one_minus_power(float log_beta, float k) {
    const float x = k * log_beta;
    const float tail = 1 / 24.0F + x * (1 / 120.0F + x * (1 / 720.0F));
    const float series = -x * (1 + x * (1 / 2.0F + x * (1 / 6.0F + x * tail)));
    return x > -0.25F ? series : 1 - ptx::exp2(x * 1.44269504F);
}

/// A moving average that is corrected for having started at 0.
class Mix {
public:
    KILN_DEVICE Mix(float beta, i64 step)
        : share_(step == 1 ? 1.0F : (1 - beta) / one_minus_power(logf(beta), static_cast<float>(step))) {}

    KILN_DEVICE float operator()(float old, float latest) const {
        return share_ == 1 ? latest : fmaf(share_, latest - old, old);
    }

private:
    float share_;
};

}  // namespace kiln::device::optimizers
