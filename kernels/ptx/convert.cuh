// Conversions between fp32 and the 16-bit formats, and arithmetic on pairs of the model's one.
#pragma once

#include "prelude.cuh"

// What PTX calls `Half`.
#undef KILN_HALF
#if KILN_BFLOAT16
#define KILN_HALF "bf16"
#else
#define KILN_HALF "f16"
#endif

namespace kiln::device::ptx {

template <bool Bfloat>
KILN_DEVICE float widen_bits(unsigned short bits) {
    float wide = __uint_as_float(u32{bits} << 16);
    if constexpr (!Bfloat) asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
    return wide;
}

template <bool Bfloat>
KILN_DEVICE unsigned short narrow_bits(float value) {
    unsigned short bits;
    if constexpr (!Bfloat) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    } else if constexpr (TCNN_MIN_GPU_ARCH >= 80) {
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    } else {
        const u32 wide = __float_as_uint(value);
        bits = value != value ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
    }
    return bits;
}

KILN_DEVICE FloatPair widen(HalfPair pair) {
#if KILN_BFLOAT16
    return {__uint_as_float(pair.bits << 16), __uint_as_float(pair.bits & 0xFFFF0000U)};
#else
    FloatPair wide;
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(wide.low), "=f"(wide.high)
        : "r"(pair.bits));
    return wide;
#endif
}

KILN_DEVICE HalfPair narrow(FloatPair wide) {
    HalfPair pair;
#if TCNN_MIN_GPU_ARCH >= 80
    // cvt takes the high half first.
    asm("cvt.rn." KILN_HALF "x2.f32 %0, %1, %2;" : "=r"(pair.bits) : "f"(wide.high), "f"(wide.low));
#else
    asm("mov.b32 %0, {%1, %2};"
        : "=r"(pair.bits)
        : "h"(narrow_bits<false>(wide.low)), "h"(narrow_bits<false>(wide.high)));
#endif
    return pair;
}

/// bf16 has no other arithmetic before sm_90.
KILN_DEVICE HalfPair multiply_add(HalfPair a, HalfPair b, HalfPair c) {
    asm("fma.rn." KILN_HALF "x2 %0, %0, %1, %2;" : "+r"(a.bits) : "r"(b.bits), "r"(c.bits));
    return a;
}

/// One half in both places, which costs the arithmetic that follows nothing.
KILN_DEVICE HalfPair twice(HalfPair pair, bool high) {
    unsigned short halves[2];
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair.bits));
    asm("mov.b32 %0, {%1, %1};" : "=r"(pair.bits) : "h"(high ? halves[1] : halves[0]));
    return pair;
}

/// All ones in each half that is above 0, or NaN. A bf16 half must not be negative.
KILN_DEVICE u32 positive_mask(HalfPair pair) {
#if KILN_BFLOAT16 && TCNN_MIN_GPU_ARCH < 90
    return (((pair.bits & 0x7FFF7FFF) + 0x7FFF7FFF) >> 15 & 0x10001) * 0xFFFF;
#else
    asm("set.gtu.u32." KILN_HALF "x2 %0, %0, %1;" : "+r"(pair.bits) : "r"(0));
    return pair.bits;
#endif
}

KILN_DEVICE HalfPair narrow_relu(HalfPair pair) {
#if TCNN_MIN_GPU_ARCH >= 80
    asm("max.NaN." KILN_HALF "x2 %0, %0, %1;" : "+r"(pair.bits) : "r"(0));
    return pair;
#else
    return {pair.bits & positive_mask(pair)};
#endif
}

KILN_DEVICE HalfPair narrow_relu(FloatPair wide) {
#if TCNN_MIN_GPU_ARCH >= 80
    HalfPair pair;
    asm("cvt.rn.relu." KILN_HALF "x2.f32 %0, %1, %2;" : "=r"(pair.bits) : "f"(wide.high), "f"(wide.low));
    return pair;
#else
    return narrow_relu(narrow(wide));
#endif
}

KILN_DEVICE HalfPair multiply_add_relu(HalfPair a, HalfPair b, HalfPair c) {
#if TCNN_MIN_GPU_ARCH >= 80
    asm("fma.rn.relu." KILN_HALF "x2 %0, %0, %1, %2;" : "+r"(a.bits) : "r"(b.bits), "r"(c.bits));
    return a;
#else
    return narrow_relu(multiply_add(a, b, c));
#endif
}

}  // namespace kiln::device::ptx
