#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

constexpr int kWidestAddition = TCNN_MIN_GPU_ARCH >= 90 ? 4 : 1;

template <int Count>
void add_to_global(float* target, const float* values) {
    if (reinterpret_cast<u64>(target) % (Count * sizeof(float)) != 0) __builtin_trap();
    for (int i = 0; i < Count; ++i) target[i] += values[i];
}

}  // namespace kiln::device::ptx
