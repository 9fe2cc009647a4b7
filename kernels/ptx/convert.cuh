// Conversions between fp32 and fp16, and arithmetic on fp16 pairs.
#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

KILN_DEVICE float widen(Half value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

KILN_DEVICE FloatPair widen(HalfPair pair) {
    FloatPair wide;
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(wide.low), "=f"(wide.high)
        : "r"(pair.bits));
    return wide;
}

KILN_DEVICE Half narrow(float value) {
    Half half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
    return half;
}

KILN_DEVICE HalfPair narrow(FloatPair wide) {
    HalfPair pair;
#if TCNN_MIN_GPU_ARCH >= 80
    // cvt takes the high half first.
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair.bits) : "f"(wide.high), "f"(wide.low));
#else
    asm("mov.b32 %0, {%1, %2};" : "=r"(pair.bits) : "h"(narrow(wide.low).bits), "h"(narrow(wide.high).bits));
#endif
    return pair;
}

KILN_DEVICE HalfPair multiply(HalfPair a, HalfPair b) {
    asm("mul.f16x2 %0, %0, %1;" : "+r"(a.bits) : "r"(b.bits));
    return a;
}

/// All ones in each half that is above 0.
KILN_DEVICE u32 positive_mask(HalfPair pair) {
    asm("set.gt.u32.f16x2 %0, %0, %1;" : "+r"(pair.bits) : "r"(0));
    return pair.bits;
}

KILN_DEVICE HalfPair narrow_relu(HalfPair pair) {
#if TCNN_MIN_GPU_ARCH >= 80
    asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(pair.bits) : "r"(0));
    return pair;
#else
    return {pair.bits & positive_mask(pair)};
#endif
}

KILN_DEVICE HalfPair narrow_relu(FloatPair wide) {
#if TCNN_MIN_GPU_ARCH >= 80
    HalfPair pair;
    asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(pair.bits) : "f"(wide.high), "f"(wide.low));
    return pair;
#else
    return narrow_relu(narrow(wide));
#endif
}

}  // namespace kiln::device::ptx
