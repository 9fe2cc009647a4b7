// The few names that every device header needs. Nothing here comes from the toolkit, which users may not have.
#pragma once

#include "layouts.cuh"

#ifndef TCNN_HALF_PRECISION
#error "TCNN_HALF_PRECISION must be defined: 1 for fp16, else 0"
#endif
#ifndef TCNN_MIN_GPU_ARCH
#error "TCNN_MIN_GPU_ARCH must be defined, such as 86 for sm_86"
#endif
#ifndef KILN_BFLOAT16
#error "KILN_BFLOAT16 must be defined: 1 for bf16, else 0"
#endif

// Whether the model stores 16 bits a value, and so runs on tensor cores.
#define KILN_16_BITS (TCNN_HALF_PRECISION || KILN_BFLOAT16)

// A call that is not inlined would send register arrays to the stack, and serialise wgmma.
#define KILN_DEVICE __device__ __forceinline__

namespace kiln::device {

using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

constexpr u32 kAllLanes = 0xffffffffU;

// A precision is named by the type of a stored weight or activation: one of these two, or float. Whatever a user's
// kernel can call takes it as the template parameter `Element`, since one kernel may hold models of each.
struct Fp16 {
    unsigned short bits;
};

struct Bf16 {
    unsigned short bits;
};

template <class Narrow>
struct Packed {
    using Element = Narrow;

    u32 bits;
};

struct alignas(8) FloatPair {
    using Element = float;

    float low;
    float high;
};

/// Aligned so that it moves in as few instructions as the hardware allows.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Vector {
    T at[Count];
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool First, class A, class B>
struct Choice {
    using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
    using Type = B;
};

template <class Element>
constexpr bool kIs16Bits = !kSame<Element, float>;

/// Two elements that lie side by side.
template <class Element>
using PairOf = typename Choice<kIs16Bits<Element>, Packed<Element>, FloatPair>::Type;

/// The precision that the defines select, for the kernels of one model.
using Half = Choice<KILN_BFLOAT16, Bf16, Fp16>::Type;
using HalfPair = Packed<Half>;
using Stored = Choice<KILN_16_BITS, Half, float>::Type;
using StoredPair = PairOf<Stored>;

#ifdef KILN_BY_INSTANCE
constexpr bool kByInstance = true;
#else
constexpr bool kByInstance = false;
#endif

/// A block's place among those that share a launch's rows. It has an instance's rows to itself.
struct RowShare {
    u32 block;
    u32 blocks;
};
KILN_DEVICE RowShare share_of_rows(u32 block = blockIdx.x, u32 blocks = gridDim.x) {
    return kByInstance ? RowShare{0, 1} : RowShare{block, blocks};
}

KILN_DEVICE int lane_index() {
#ifdef KILN_IN_USER_KERNEL
    return static_cast<int>((threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % kWarpSize);
#elif TCNN_MIN_GPU_ARCH < 80
    return static_cast<int>(threadIdx.x) % kWarpSize;  // The shorter form below doubles a wide chain's spills there.
#else
    return static_cast<int>(threadIdx.x % kWarpSize);
#endif
}

/// Broadcast from one lane, which tells the compiler that the whole warp agrees on it.
KILN_DEVICE int warp_index() {
    return __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x) / kWarpSize, 0);
}

}  // namespace kiln::device
