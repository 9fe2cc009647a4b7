// Shared memory, and the ways into and out of it.
#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

KILN_DEVICE char* shared_memory() {
    extern __shared__ __align__(128) char dynamic_shared[];
    return dynamic_shared;
}

KILN_DEVICE u32 shared_address(const void* pointer) {
    return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

/// An address that the compiler must take as it is. Otherwise it works out every offset from it ahead of the loop
/// around it, and keeps each in a register.
KILN_DEVICE u32 base_address(const void* pointer) {
    u32 address = shared_address(pointer);
    asm volatile("" : "+r"(address));
    return address;
}

/// The same for a pointer. Otherwise the compiler may load a whole network's weights ahead of a user's loop.
template <class T>
KILN_DEVICE const T* unknown(const T* pointer) {
    asm volatile("" : "+l"(pointer));
    return pointer;
}

/// The same for a number, which is then worked out here and no later.
KILN_DEVICE int unknown(int number) {
    asm volatile("" : "+r"(number));
    return number;
}

// The read-only path needs data that nothing writes from the kernel's start on. Where launches overlap, the one before
// may still be writing then. A user's kernel starts only once that is complete.
#undef KILN_CONSTANT_LOAD
#if TCNN_MIN_GPU_ARCH == 90 && !defined(KILN_IN_USER_KERNEL)
#define KILN_CONSTANT_LOAD "ld.global"
#else
#define KILN_CONSTANT_LOAD "ld.global.nc"
#endif

/// For an address that is valid only under a condition.
KILN_DEVICE int load_guarded(const int* pointer) {
    int value;
    asm volatile(KILN_CONSTANT_LOAD ".u32 %0, [%1];" : "=r"(value) : "l"(pointer));
    return value;
}

/// Loads from global memory that nothing writes once the previous launch is complete. The compiler may move such a
/// load out of a loop, and ahead of a condition in that loop.
template <class T>
KILN_DEVICE T load_constant(const T* pointer) {
    T value;
    if constexpr (sizeof(T) == 2) {
        unsigned short bits;
        asm(KILN_CONSTANT_LOAD ".u16 %0, [%1];" : "=h"(bits) : "l"(pointer));
        memcpy(&value, &bits, 2);
    } else if constexpr (sizeof(T) == 4) {
        u32 bits;
        asm(KILN_CONSTANT_LOAD ".u32 %0, [%1];" : "=r"(bits) : "l"(pointer));
        memcpy(&value, &bits, 4);
    } else if constexpr (sizeof(T) == 8) {
        u32 bits[2];
        asm(KILN_CONSTANT_LOAD ".v2.u32 {%0, %1}, [%2];" : "=r"(bits[0]), "=r"(bits[1]) : "l"(pointer));
        memcpy(&value, bits, 8);
    } else {
        u32 bits[sizeof(T) / 4];
#pragma unroll
        for (u32 i = 0; i < sizeof(T) / 4; i += 4) {
            asm(KILN_CONSTANT_LOAD ".v4.u32 {%0, %1, %2, %3}, [%4];"
                : "=r"(bits[i]), "=r"(bits[i + 1]), "=r"(bits[i + 2]), "=r"(bits[i + 3])
                : "l"(reinterpret_cast<const u32*>(pointer) + i));
        }
        memcpy(&value, bits, sizeof(T));
    }
    return value;
}

/// Stores to global memory, in lines that the caches give up first.
KILN_DEVICE void store_streaming(HalfPair* pointer, HalfPair pair) {
    __stcs(&pointer->bits, pair.bits);
}
KILN_DEVICE void store_streaming(FloatPair* pointer, FloatPair pair) {
    __stcs(reinterpret_cast<float2*>(pointer), float2{pair.low, pair.high});
}

/// Lanes 8i to 8i + 7 name the rows of 8 x 8 matrix i. Lane 4g + t receives row g, columns 2t and 2t + 1 of each.
template <int Count>
KILN_DEVICE void ldmatrix(HalfPair* pairs, u32 row) {
    static_assert(Count == 2 || Count == 4);
    if constexpr (Count == 4) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0].bits), "=r"(pairs[1].bits), "=r"(pairs[2].bits), "=r"(pairs[3].bits)
                     : "r"(row)
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(pairs[0].bits), "=r"(pairs[1].bits)
                     : "r"(row)
                     : "memory");
    }
}

/// The same for four matrices, each transposed.
KILN_DEVICE void ldmatrix_transposed(HalfPair* pairs, u32 row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0].bits), "=r"(pairs[1].bits), "=r"(pairs[2].bits), "=r"(pairs[3].bits)
                 : "r"(row)
                 : "memory");
}

/// The reverse of `ldmatrix<4>`, from sm_90 on.
KILN_DEVICE void stmatrix(u32 row, const HalfPair* pairs) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(pairs[0].bits),
                 "r"(pairs[1].bits), "r"(pairs[2].bits), "r"(pairs[3].bits)
                 : "memory");
}

/// A barrier for `Threads` of a block. Number 0 is the whole block's.
template <int Threads>
KILN_DEVICE void sync_some(int barrier) {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(Threads) : "memory");
}

KILN_DEVICE void prefetch(const void* global) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

/// Into the first-level cache.
KILN_DEVICE void prefetch_near(const void* global) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(global));
}

/// Starts copying 16 bytes from global to shared memory. Before sm_80 the copy is done on return.
KILN_DEVICE void copy_async(void* shared, const void* global) {
#if TCNN_MIN_GPU_ARCH >= 80
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)), "l"(global) : "memory");
#else
    *static_cast<Vector<u32, 4>*>(shared) = *static_cast<const Vector<u32, 4>*>(global);
#endif
}

/// Closes a group of this thread's copies.
KILN_DEVICE void commit_copies() {
#if TCNN_MIN_GPU_ARCH >= 80
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most `Pending` of this thread's groups are unfinished.
template <int Pending>
KILN_DEVICE void wait_for_copies() {
#if TCNN_MIN_GPU_ARCH >= 80
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

}  // namespace kiln::device::ptx
