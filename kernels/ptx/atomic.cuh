#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

/// The floats that one instruction adds atomically. sm_90 takes an aligned run as one transaction, from CUDA 12.1 on.
constexpr int kWidestAddition =
    TCNN_MIN_GPU_ARCH >= 90 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201 ? 4 : 1;

/// Adds `Count` floats atomically, each by itself.
template <int Count>
KILN_DEVICE void add_to_global(float* target, const float* values) {
    constexpr bool kVectors = Count <= kWidestAddition;
    if constexpr (kVectors && Count == 4) {
        asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(target), "f"(values[0]), "f"(values[1]),
                     "f"(values[2]), "f"(values[3]));
    } else if constexpr (kVectors && Count == 2) {
        asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(target), "f"(values[0]), "f"(values[1]));
    } else {
#pragma unroll
        for (int i = 0; i < Count; ++i) asm volatile("red.global.add.f32 [%0], %1;" ::"l"(target + i), "f"(values[i]));
    }
}

}  // namespace kiln::device::ptx
