// The operations that encodings and activations are written in. Another scalar type only has to overload these.
#pragma once

#include "prelude.cuh"
#include "ptx/approximate.cuh"
#include "ptx/convert.cuh"

namespace kiln::device {

KILN_DEVICE float widen(float value) {
    return value;
}
KILN_DEVICE float widen(Half value) {
    return ptx::widen_bits<KILN_BFLOAT16>(value.bits);
}
KILN_DEVICE FloatPair widen(FloatPair pair) {
    return pair;
}
KILN_DEVICE FloatPair widen(HalfPair pair) {
    return ptx::widen(pair);
}

KILN_DEVICE Half narrow(float value) {
    return {ptx::narrow_bits<KILN_BFLOAT16>(value)};
}
KILN_DEVICE HalfPair narrow(FloatPair pair) {
    return ptx::narrow(pair);
}

/// Rounds a float, or a pair of them, to the model's precision.
template <class Wide>
KILN_DEVICE auto to_stored(Wide value) {
    if constexpr (KILN_16_BITS) {
        return narrow(value);
    } else {
        return value;
    }
}

constexpr HalfPair kOnes = {KILN_BFLOAT16 ? 0x3F803F80U : 0x3C003C00U};

KILN_DEVICE HalfPair times(HalfPair a, HalfPair b) {
    return ptx::multiply_add(a, b, {0x80008000U});  // Adding -0 changes nothing.
}
KILN_DEVICE FloatPair times(FloatPair a, FloatPair b) {
    return {a.low * b.low, a.high * b.high};
}
KILN_DEVICE HalfPair plus(HalfPair a, HalfPair b) {
    return ptx::multiply_add(a, {kOnes.bits}, b);
}
template <class Pair>
KILN_DEVICE FloatPair plus(FloatPair a, Pair b) {
    return {a.low + widen(b).low, a.high + widen(b).high};
}

KILN_DEVICE HalfPair twice(HalfPair pair, bool high) {
    return ptx::twice(pair, high);
}
KILN_DEVICE FloatPair twice(FloatPair pair, bool high) {
    return {high ? pair.high : pair.low, high ? pair.high : pair.low};
}

constexpr float kPi = 3.14159265358979324F;

KILN_DEVICE float not_a_number() {
    return __uint_as_float(0x7FC00000U);
}

KILN_DEVICE float value_of(float x) {
    return x;
}
KILN_DEVICE bool is_zero(float x) {
    return x == 0;
}
KILN_DEVICE float with_value(float /*x*/, float value) {
    return value;
}
KILN_DEVICE float from_lane(float x, int lane) {
    return __shfl_sync(kAllLanes, x, lane);
}
KILN_DEVICE float sum_over_warp(float x) {
#pragma unroll
    for (int bit = 1; bit < kWarpSize; bit *= 2) x += from_lane(x, lane_index() ^ bit);
    return x;
}
KILN_DEVICE int sum_over_warp(int x) {
#if TCNN_MIN_GPU_ARCH >= 80
    return __reduce_add_sync(kAllLanes, x);
#else
#pragma unroll
    for (int bit = 1; bit < kWarpSize; bit *= 2) x += __shfl_sync(kAllLanes, x, lane_index() ^ bit);
    return x;
#endif
}
KILN_DEVICE float multiply_add(float x, float factor, float offset) {
    return fmaf(x, factor, offset);
}
KILN_DEVICE float absolute(float x) {
    return fabsf(x);
}
KILN_DEVICE float positive_part(float x) {
    return fmaxf(x, 0.0F);
}

// A 16-bit model rounds away more than the hardware's approximations lose. An fp32 model does not.
#if KILN_16_BITS
KILN_DEVICE float exponential(float x) {
    return ptx::exp2(x * 1.44269504F);
}
/// For x up to 1, within 7e-5 of its value. It spares the special function unit, which bounds Softplus.
KILN_DEVICE float log_one_plus(float x) {
    return x * fmaf(x, fmaf(x, fmaf(x, fmaf(x, 0.04310501F, -0.16136092F), 0.30922368F), -0.49777434F), 1);
}
/// The chance that a standard normal variable exceeds x >= 0, within 2e-5. Its logarithm is nearly a polynomial.
KILN_DEVICE float normal_tail(float x) {
    const float cubic = fmaf(x, fmaf(x, fmaf(x, -0.000376567189F, 0.00636355178F), -0.0500227289F), -0.461690241F);
    return ptx::exp2(fmaf(x, fmaf(x, cubic, -1.15037102F), -1));
}
KILN_DEVICE float reciprocal(float x) {
    return ptx::reciprocal(x);
}
KILN_DEVICE float square_root(float x) {
    return ptx::sqrt(x);
}
KILN_DEVICE float hyperbolic_tangent(float x) {
    return ptx::tanh(x);
}
KILN_DEVICE float sine(float x) {
    return ptx::sin(x);
}
KILN_DEVICE float sine_of_turns(float x) {
    return ptx::sin(x * (2 * kPi));
}
KILN_DEVICE float cosine_of_turns(float x) {
    return ptx::cos(x * (2 * kPi));
}
#else
KILN_DEVICE float exponential(float x) {
    return expf(x);
}
KILN_DEVICE float log_one_plus(float x) {
    return log1pf(x);
}
KILN_DEVICE float normal_tail(float x) {
    return 0.5F * erfcf(x * 0.707106781F);
}
KILN_DEVICE float reciprocal(float x) {
    return 1.0F / x;
}
KILN_DEVICE float square_root(float x) {
    return sqrtf(x);
}
KILN_DEVICE float hyperbolic_tangent(float x) {
    return tanhf(x);
}
KILN_DEVICE float sine(float x) {
    return sinpif(x * (1 / kPi));
}  // sinf would bring a stack frame.
KILN_DEVICE float sine_of_turns(float x) {
    return sinpif(2 * x);
}
KILN_DEVICE float cosine_of_turns(float x) {
    return cospif(2 * x);
}
#endif

KILN_DEVICE float logistic(float x) {
    return reciprocal(1.0F + exponential(-x));
}

}  // namespace kiln::device
