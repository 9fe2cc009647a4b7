#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

template <int Depth, class Sum>
void mma(Sum* sums, const HalfPair* a, const HalfPair* b) {
    emulator::current->mma({sums, kSame<Sum, HalfPair>, KILN_BFLOAT16}, Depth, a, b);
}

}  // namespace kiln::device::ptx
