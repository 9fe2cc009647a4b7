// The special function unit: one instruction each. tanh is good to 11 bits, the others to about 21.
#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

#define KILN_APPROXIMATE(name, instruction)                 \
    KILN_DEVICE float name(float x) {                       \
        float y;                                            \
        asm(instruction ".f32 %0, %1;" : "=f"(y) : "f"(x)); \
        return y;                                           \
    }

KILN_APPROXIMATE(exp2, "ex2.approx.ftz")
KILN_APPROXIMATE(log2, "lg2.approx.ftz")
KILN_APPROXIMATE(reciprocal, "rcp.approx.ftz")
KILN_APPROXIMATE(sqrt, "sqrt.approx.ftz")
KILN_APPROXIMATE(sin, "sin.approx.ftz")
KILN_APPROXIMATE(cos, "cos.approx.ftz")
KILN_APPROXIMATE(tanh, "tanh.approx")

#undef KILN_APPROXIMATE

/// From sm_80 on.
KILN_DEVICE float min_or_nan(float a, float b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
KILN_DEVICE float max_or_nan(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

}  // namespace kiln::device::ptx
