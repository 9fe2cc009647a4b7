// A value with its derivatives. Run on these, an encoding or an activation differentiates itself.
// Where the value and the derivatives are themselves dual, it does so twice.
#pragma once

#include "scalar.cuh"

namespace kiln::device {

template <int N, class T = float>
struct Dual {
    T value = {};
    T slope[N] = {};
};

template <int N, class T>
KILN_DEVICE float value_of(Dual<N, T> x) {
    return value_of(x.value);
}

template <class T>
KILN_DEVICE bool is_zero(Dual<1, T> x) {
    return is_zero(x.value) && is_zero(x.slope[0]);
}

/// f(x), given its value and its derivative at x.
template <int N, class T, class Derivative>
KILN_DEVICE Dual<N, T> chain(const Dual<N, T>& x, T value, Derivative derivative) {
    Dual<N, T> y{value};
#pragma unroll
    for (int i = 0; i < N; ++i) y.slope[i] = x.slope[i] * derivative;
    return y;
}

/// f(a, b), given its value and both partial derivatives.
template <int N, class T, class Derivative>
KILN_DEVICE Dual<N, T> chain(const Dual<N, T>& a, const Dual<N, T>& b, T value, Derivative by_a, Derivative by_b) {
    Dual<N, T> y{value};
#pragma unroll
    for (int i = 0; i < N; ++i) y.slope[i] = a.slope[i] * by_a + b.slope[i] * by_b;
    return y;
}

// clang-format off
#define KILN_DUAL template <int N, class T> KILN_DEVICE Dual<N, T>
KILN_DUAL operator+(Dual<N, T> a, Dual<N, T> b) { return chain(a, b, a.value + b.value, 1.0F, 1.0F); }
KILN_DUAL operator-(Dual<N, T> a, Dual<N, T> b) { return chain(a, b, a.value - b.value, 1.0F, -1.0F); }
KILN_DUAL operator*(Dual<N, T> a, Dual<N, T> b) { return chain(a, b, a.value * b.value, b.value, a.value); }
KILN_DUAL operator+(Dual<N, T> a, float b) { return chain(a, a.value + b, 1.0F); }
KILN_DUAL operator-(Dual<N, T> a, float b) { return chain(a, a.value - b, 1.0F); }
KILN_DUAL operator-(float a, Dual<N, T> b) { return chain(b, a - b.value, -1.0F); }
KILN_DUAL operator*(Dual<N, T> a, float b) { return chain(a, a.value * b, b); }

KILN_DUAL rounded_product(Dual<N, T> a, Dual<N, T> b) { return a * b; }
KILN_DUAL add_product(Dual<N, T> sum, Dual<N, T> x, float factor) { return sum + x * factor; }
KILN_DUAL with_value(Dual<N, T> x, float value) { return chain(x, with_value(x.value, value), 1.0F); }
KILN_DUAL multiply_add(Dual<N, T> x, float factor, float offset) { return chain(x, multiply_add(x.value, factor, offset), factor); }
// These two take the same side at 0, so that GELU, which is made of both, is smooth there.
KILN_DUAL absolute(Dual<N, T> x) { return chain(x, absolute(x.value), value_of(x) > 0 ? 1.0F : -1.0F); }
KILN_DUAL positive_part(Dual<N, T> x) { return chain(x, positive_part(x.value), value_of(x) > 0 ? 1.0F : 0.0F); }

#undef KILN_DUAL
#define KILN_DUAL template <class Element, int N, class T> KILN_DEVICE Dual<N, T>
KILN_DUAL reciprocal(Dual<N, T> x) { const T y = reciprocal<Element>(x.value); return chain(x, y, y * y * -1.0F); }
KILN_DUAL exponential(Dual<N, T> x) { const T y = exponential<Element>(x.value); return chain(x, y, y); }
KILN_DUAL logistic(Dual<N, T> x) { const T y = logistic<Element>(x.value); return chain(x, y, y * (1.0F - y)); }
KILN_DUAL hyperbolic_tangent(Dual<N, T> x) { const T y = hyperbolic_tangent<Element>(x.value); return chain(x, y, 1.0F - y * y); }
KILN_DUAL square_root(Dual<N, T> x) { const T y = square_root<Element>(x.value); return chain(x, y, reciprocal<Element>(y) * 0.5F); }
KILN_DUAL softplus_slope(Dual<N, T> x, float k) { const T y = softplus_slope<Element>(x.value, k); return chain(x, y, y * softplus_slope<Element>(x.value * -1.0F, k) * k); }
KILN_DUAL softplus(Dual<N, T> x, float k) { return chain(x, softplus<Element>(x.value, k), softplus_slope<Element>(x.value, k)); }
KILN_DUAL normal_tail(Dual<N, T> x) { return chain(x, normal_tail<Element>(x.value), exponential<Element>(x.value * x.value * -0.5F) * -0.398942280F); }
KILN_DUAL sine(Dual<N, T> x) { return chain(x, sine<Element>(x.value), cosine_of_turns<Element>(x.value * (0.5F / kPi))); }
KILN_DUAL sine_of_turns(Dual<N, T> x) { return chain(x, sine_of_turns<Element>(x.value), cosine_of_turns<Element>(x.value) * (2 * kPi)); }
KILN_DUAL cosine_of_turns(Dual<N, T> x) { return chain(x, cosine_of_turns<Element>(x.value), sine_of_turns<Element>(x.value) * (-2 * kPi)); }
#undef KILN_DUAL
// clang-format on

template <int N, class T>
KILN_DEVICE Dual<N, T> from_lane(Dual<N, T> x, int lane) {
    x.value = from_lane(x.value, lane);
#pragma unroll
    for (int i = 0; i < N; ++i) x.slope[i] = from_lane(x.slope[i], lane);
    return x;
}

template <class Kind, class Element>
KILN_DEVICE Dual<1> activate_with_slope(float z) {
    return Kind::template of<Element>(Dual<1>{z, {1}});
}

}  // namespace kiln::device
