#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

inline u32 masked_xor(u32 a, u32 b, u32 mask) {
    return (a ^ b) & mask;
}

template <int Stride, class T>
const T* element_at(const T* first, u32 index) {
    return first + u64{index} * Stride;
}

}  // namespace kiln::device::ptx
