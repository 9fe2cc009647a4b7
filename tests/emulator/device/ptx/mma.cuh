#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

template <int Depth, class Sum, class Element>
void mma(Sum* sums, const Packed<Element>* a, const Packed<Element>* b) {
    emulator::current->mma({sums, kSame<Sum, Packed<Element>>, kSame<Element, Bf16>}, Depth, a, b);
}

}  // namespace kiln::device::ptx
