#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

inline void wgmma_fence() {
    emulator::current->wgmma_fence();
}
inline void wgmma_commit() {
    emulator::current->wgmma_commit();
}
inline void fence_proxy_async() {
    emulator::current->fence_proxy_async();
}

template <int Pending>
void wgmma_wait() {
    emulator::current->wgmma_wait(Pending);
}

template <class Pair>
void pin(Pair& /*pair*/) {}

inline void demand(const HalfPair* /*pairs*/) {}

template <int N, bool Add, class Sum>
void wgmma(Sum* sums, const HalfPair* a, u64 weights) {
    emulator::current->wgmma({sums, kSame<Sum, HalfPair>, KILN_BFLOAT16}, N, Add, a, weights);
}

template <int N>
void wgmma_shared(FloatPair* sums, u64 left, u64 right) {
    emulator::current->wgmma_shared({sums, false, KILN_BFLOAT16}, N, left, right);
}

}  // namespace kiln::device::ptx
