// One warp's MMA on tensor cores: 16 x 8 sums += 16 x Depth activations * Depth x 8 weights.
#pragma once

#include "ptx/convert.cuh"

namespace kiln::device::ptx {

template <int Depth, class Element>
KILN_DEVICE void mma(FloatPair* sums, const Packed<Element>* a, const Packed<Element>* b) {
    static_assert(Depth == 8 || Depth == 16);
    if constexpr (kSame<Element, Bf16>) {
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(sums[0].low), "+f"(sums[0].high), "+f"(sums[1].low), "+f"(sums[1].high)
            : "r"(a[0].bits), "r"(a[1].bits), "r"(a[2].bits), "r"(a[3].bits), "r"(b[0].bits), "r"(b[1].bits));
    } else if constexpr (Depth == 16) {
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(sums[0].low), "+f"(sums[0].high), "+f"(sums[1].low), "+f"(sums[1].high)
            : "r"(a[0].bits), "r"(a[1].bits), "r"(a[2].bits), "r"(a[3].bits), "r"(b[0].bits), "r"(b[1].bits));
    } else {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
            : "+f"(sums[0].low), "+f"(sums[0].high), "+f"(sums[1].low), "+f"(sums[1].high)
            : "r"(a[0].bits), "r"(a[1].bits), "r"(b[0].bits));
    }
}

template <int Depth>
KILN_DEVICE void mma(Packed<Fp16>* sums, const Packed<Fp16>* a, const Packed<Fp16>* b) {
    static_assert(Depth == 8 || Depth == 16);
    if constexpr (Depth == 16) {
        asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, {%0,%1};"
            : "+r"(sums[0].bits), "+r"(sums[1].bits)
            : "r"(a[0].bits), "r"(a[1].bits), "r"(a[2].bits), "r"(a[3].bits), "r"(b[0].bits), "r"(b[1].bits));
    } else {
        asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3}, {%4}, {%0,%1};"
            : "+r"(sums[0].bits), "+r"(sums[1].bits)
            : "r"(a[0].bits), "r"(a[1].bits), "r"(b[0].bits));
    }
}

}  // namespace kiln::device::ptx
