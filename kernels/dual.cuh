// A value with its derivatives. Run on these, an encoding or an activation differentiates itself.
#pragma once

#include "scalar.cuh"

namespace kiln::device {

template <int N>
struct Dual {
    float value = 0;
    float slope[N] = {};
};

/// f(x), given its value and its derivative at x.
template <int N>
KILN_DEVICE Dual<N> chain(const Dual<N>& x, float value, float derivative) {
    Dual<N> y{value};
#pragma unroll
    for (int i = 0; i < N; ++i) y.slope[i] = derivative * x.slope[i];
    return y;
}

/// f(a, b), given its value and both partial derivatives.
template <int N>
KILN_DEVICE Dual<N> chain(const Dual<N>& a, const Dual<N>& b, float value, float by_a, float by_b) {
    Dual<N> y{value};
#pragma unroll
    for (int i = 0; i < N; ++i) y.slope[i] = by_a * a.slope[i] + by_b * b.slope[i];
    return y;
}

// clang-format off
#define KILN_DUAL template <int N> KILN_DEVICE Dual<N>
KILN_DUAL operator+(Dual<N> a, Dual<N> b) { return chain(a, b, a.value + b.value, 1, 1); }
KILN_DUAL operator-(Dual<N> a, Dual<N> b) { return chain(a, b, a.value - b.value, 1, -1); }
KILN_DUAL operator*(Dual<N> a, Dual<N> b) { return chain(a, b, a.value * b.value, b.value, a.value); }
KILN_DUAL operator+(Dual<N> a, float b) { return chain(a, a.value + b, 1); }
KILN_DUAL operator-(Dual<N> a, float b) { return chain(a, a.value - b, 1); }
KILN_DUAL operator-(float a, Dual<N> b) { return chain(b, a - b.value, -1); }
KILN_DUAL operator*(Dual<N> a, float b) { return chain(a, a.value * b, b); }

KILN_DUAL with_value(Dual<N> x, float value) { return chain(x, value, 1); }
KILN_DUAL multiply_add(Dual<N> x, float factor, float offset) { return chain(x, fmaf(x.value, factor, offset), factor); }
// These two take the same side at 0, so that Softplus, which is made of both, is smooth there.
KILN_DUAL absolute(Dual<N> x) { return chain(x, absolute(x.value), x.value > 0 ? 1.0F : -1.0F); }
KILN_DUAL positive_part(Dual<N> x) { return chain(x, positive_part(x.value), x.value > 0 ? 1.0F : 0.0F); }

KILN_DUAL exponential(Dual<N> x) { const float y = exponential(x.value); return chain(x, y, y); }
KILN_DUAL logistic(Dual<N> x) { const float y = logistic(x.value); return chain(x, y, y * (1 - y)); }
KILN_DUAL hyperbolic_tangent(Dual<N> x) { const float y = hyperbolic_tangent(x.value); return chain(x, y, 1 - y * y); }
KILN_DUAL square_root(Dual<N> x) { const float y = square_root(x.value); return chain(x, y, 0.5F * reciprocal(y)); }
KILN_DUAL log_one_plus(Dual<N> x) { return chain(x, log_one_plus(x.value), reciprocal(1 + x.value)); }
KILN_DUAL sine(Dual<N> x) { return chain(x, sine(x.value), cosine_of_turns(x.value * (0.5F / kPi))); }
KILN_DUAL sine_of_turns(Dual<N> x) { return chain(x, sine_of_turns(x.value), 2 * kPi * cosine_of_turns(x.value)); }
KILN_DUAL cosine_of_turns(Dual<N> x) { return chain(x, cosine_of_turns(x.value), -2 * kPi * sine_of_turns(x.value)); }
#undef KILN_DUAL
// clang-format on

template <int N>
KILN_DEVICE float value_of(Dual<N> x) {
    return x.value;
}

template <int N>
KILN_DEVICE Dual<N> from_lane(Dual<N> x, int lane) {
    x.value = from_lane(x.value, lane);
#pragma unroll
    for (int i = 0; i < N; ++i) x.slope[i] = from_lane(x.slope[i], lane);
    return x;
}

}  // namespace kiln::device
