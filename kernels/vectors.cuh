#pragma once

#include "ptx/memory.cuh"

namespace kiln::device {

/// One instruction, where the compiler would split an assignment into a store for each element.
template <class T, int Count>
KILN_DEVICE void store_whole(T* address, const Vector<T, Count>& values) {
    u32 words[sizeof(values) / 4];
    memcpy(words, &values, sizeof(values));
    if constexpr (sizeof(values) == 16) {
        __stwb(reinterpret_cast<uint4*>(address), uint4{words[0], words[1], words[2], words[3]});
    } else if constexpr (sizeof(values) == 8) {
        __stwb(reinterpret_cast<uint2*>(address), uint2{words[0], words[1]});
    } else {
        __stwb(reinterpret_cast<u32*>(address), words[0]);
    }
}

}  // namespace kiln::device
