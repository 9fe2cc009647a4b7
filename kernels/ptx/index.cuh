// Arithmetic on the way to a table's entry, which the compiler would otherwise do in twice the instructions.
#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

/// (a ^ b) & mask
KILN_DEVICE u32 masked_xor(u32 a, u32 b, u32 mask) {
    asm("lop3.b32 %0, %0, %1, %2, 0x28;" : "+r"(a) : "r"(b), "r"(mask));
    return a;
}

/// first + index * Stride
template <int Stride, class T>
KILN_DEVICE const T* element_at(const T* first, u32 index) {
    asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(first) : "r"(index), "n"(static_cast<int>(Stride * sizeof(T))));
    return first;
}

}  // namespace kiln::device::ptx
