// The few names that every device header needs. Nothing here comes from the toolkit, which users may not have.
#pragma once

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

constexpr int kWarpSize = 32;
constexpr u32 kAllLanes = 0xffffffffU;

/// A 16-bit float: bf16 in a bf16 model, else fp16.
struct Half {
    unsigned short bits;
};

struct HalfPair {
    u32 bits;
};

struct alignas(8) FloatPair {
    float low;
    float high;
};

/// How the model stores a weight or an activation, and two that lie side by side.
#if KILN_16_BITS
using Stored = Half;
using StoredPair = HalfPair;
#else
using Stored = float;
using StoredPair = FloatPair;
#endif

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

KILN_DEVICE int lane_index() {
#ifdef KILN_IN_USER_KERNEL
    return static_cast<int>((threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % kWarpSize);
#else
    return static_cast<int>(threadIdx.x) % kWarpSize;
#endif
}

/// Broadcast from one lane, which tells the compiler that the whole warp agrees on it.
KILN_DEVICE int warp_index() {
    return __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x) / kWarpSize, 0);
}

}  // namespace kiln::device
