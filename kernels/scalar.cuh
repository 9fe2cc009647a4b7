// The operations that encodings and activations are written in. Another scalar type only has to overload these.
#pragma once

#include "prelude.cuh"
#include "ptx/approximate.cuh"
#include "ptx/convert.cuh"

namespace kiln::device {

KILN_DEVICE float widen(float value) {
    return value;
}
KILN_DEVICE float widen(Fp16 value) {
    return ptx::widen_bits<false>(value.bits);
}
KILN_DEVICE float widen(Bf16 value) {
    return ptx::widen_bits<true>(value.bits);
}
KILN_DEVICE FloatPair widen(FloatPair pair) {
    return pair;
}
template <class Element>
KILN_DEVICE FloatPair widen(Packed<Element> pair) {
    return ptx::widen(pair);
}

/// Rounds a float, or a pair of them, to a precision.
template <class Element = Stored, class Wide>
KILN_DEVICE auto to_stored(Wide value) {
    if constexpr (!kIs16Bits<Element>) {
        return value;
    } else if constexpr (kSame<Wide, float>) {
        return Element{ptx::narrow_bits<kSame<Element, Bf16>>(value)};
    } else {
        return ptx::narrow<Element>(value);
    }
}

template <class Element>
constexpr u32 kOnes = kSame<Element, Bf16> ? 0x3F803F80U : 0x3C003C00U;  ///< The bits of a pair.

template <class Element>
KILN_DEVICE Packed<Element> times(Packed<Element> a, Packed<Element> b) {
    return ptx::multiply_add(a, b, {0x80008000U});  // Adding -0 changes nothing.
}
KILN_DEVICE FloatPair times(FloatPair a, FloatPair b) {
    return {a.low * b.low, a.high * b.high};
}
template <class Element>
KILN_DEVICE Packed<Element> plus(Packed<Element> a, Packed<Element> b) {
    return ptx::multiply_add(a, {kOnes<Element>}, b);
}
template <class Pair>
KILN_DEVICE FloatPair plus(FloatPair a, Pair b) {
    return {a.low + widen(b).low, a.high + widen(b).high};
}

template <class Element>
KILN_DEVICE Packed<Element> twice(Packed<Element> pair, bool high) {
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
template <class Element>
KILN_DEVICE Packed<Element> from_lane(Packed<Element> pair, int lane) {
    return {__shfl_sync(kAllLanes, pair.bits, lane)};
}
KILN_DEVICE FloatPair from_lane(FloatPair pair, int lane) {
    return {from_lane(pair.low, lane), from_lane(pair.high, lane)};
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
/// These two round as they are written, where the compiler might fuse like code in unlike ways.
KILN_DEVICE float rounded_product(float a, float b) {
    return __fmul_rn(a, b);
}
KILN_DEVICE float add_product(float sum, float x, float factor) {
    return fmaf(x, factor, sum);
}
/// The same sum, whose value has these bits on any scalar.
template <class T>
KILN_DEVICE T fused_sum(T sum, T x, float factor) {
    return with_value(sum + x * factor, fmaf(value_of(x), factor, value_of(sum)));
}
/// Whether it is a whole number from 0 up to the count, which is at most 2^24.
KILN_DEVICE bool is_index(float x, int count) {
    return x >= 0 && x < static_cast<float>(count) && x == floorf(x);
}
KILN_DEVICE float absolute(float x) {
    return fabsf(x);
}
KILN_DEVICE float positive_part(float x) {
    return fmaxf(x, 0.0F);
}

// A 16-bit model rounds away more than the hardware's approximations lose. An fp32 model does not.
template <class Element>
KILN_DEVICE float exponential(float x) {
    if constexpr (kIs16Bits<Element>) {
        return ptx::exp2(x * 1.44269504F);
    } else {
        return expf(x);
    }
}
/// exp(-sharpness |x|), which cannot overflow.
template <class Element>
KILN_DEVICE float decay(float x, float sharpness) {
    return kIs16Bits<Element> ? ptx::exp2(fabsf(x) * (sharpness * -1.44269504F)) : expf(fabsf(x) * -sharpness);
}
template <class Element>
KILN_DEVICE float softplus(float x, float sharpness) {
    const float e = decay<Element>(x, sharpness);
    const float k = 1 / sharpness;
    if constexpr (kIs16Bits<Element>) {
        // log(1 + e) within 7e-5 of its value. It spares the special function unit.
        const float cubic =
            fmaf(e, fmaf(e, fmaf(e, k * 0.04310501F, k * -0.16136092F), k * 0.30922368F), k * -0.49777434F);
        return fmaf(e, fmaf(e, cubic, k), positive_part(x));
    } else {
        return positive_part(x) + log1pf(e) * k;
    }
}
/// The chance that a standard normal variable exceeds x >= 0.
template <class Element>
KILN_DEVICE float normal_tail(float x) {
    if constexpr (kIs16Bits<Element>) {
        // Within 2e-5. Its logarithm is nearly a polynomial.
        const float cubic = fmaf(x, fmaf(x, fmaf(x, -0.000376567189F, 0.00636355178F), -0.0500227289F), -0.461690241F);
        return ptx::exp2(fmaf(x, fmaf(x, cubic, -1.15037102F), -1));
    } else {
        return 0.5F * erfcf(x * 0.707106781F);
    }
}
template <class Element>
KILN_DEVICE float reciprocal(float x) {
    return kIs16Bits<Element> ? ptx::reciprocal(x) : 1.0F / x;
}
template <class Element>
KILN_DEVICE float square_root(float x) {
    return kIs16Bits<Element> ? ptx::sqrt(x) : sqrtf(x);
}
template <class Element>
KILN_DEVICE float hyperbolic_tangent(float x) {
    return kIs16Bits<Element> ? ptx::tanh(x) : tanhf(x);
}
template <class Element>
KILN_DEVICE float sine(float x) {
    // sinf would bring a stack frame.
    return kIs16Bits<Element> ? ptx::sin(x) : sinpif(x * (1 / kPi));
}
template <class Element>
KILN_DEVICE float sine_of_turns(float x) {
    return kIs16Bits<Element> ? ptx::sin(x * (2 * kPi)) : sinpif(2 * x);
}
template <class Element>
KILN_DEVICE float cosine_of_turns(float x) {
    return kIs16Bits<Element> ? ptx::cos(x * (2 * kPi)) : cospif(2 * x);
}
template <class Element>
KILN_DEVICE float logistic(float x) {
    return reciprocal<Element>(1.0F + exponential<Element>(-x));
}
/// The logistic of sharpness times x, from the exponential that `softplus` takes.
template <class Element>
KILN_DEVICE float softplus_slope(float x, float sharpness) {
    const float e = decay<Element>(x, sharpness);
    return (x > 0 ? 1.0F : e) * reciprocal<Element>(1.0F + e);
}

/// For fp16. The special function unit bounds a logistic, and this leaves it three jobs of four.
///
/// The product must stay finite, so results stop at 2^-62, which rounds to 0. sm_75 has no minimum that keeps NaN.
KILN_DEVICE FloatPair logistics(FloatPair x) {
#if TCNN_MIN_GPU_ARCH >= 80
    const float low = 1.0F + ptx::exp2(ptx::min_or_nan(x.low * -1.44269504F, 62));
    const float high = 1.0F + ptx::exp2(ptx::min_or_nan(x.high * -1.44269504F, 62));
    const float both = ptx::reciprocal(low * high);
    return {both * high, both * low};
#else
    return {logistic<Fp16>(x.low), logistic<Fp16>(x.high)};
#endif
}

}  // namespace kiln::device
