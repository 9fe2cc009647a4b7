// What CUDA gives every source without an include.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#pragma once

#include <math.h>    // NOLINT(modernize-deprecated-headers): kernels call these unqualified.
#include <string.h>  // NOLINT(modernize-deprecated-headers)

#include "thread.hpp"

namespace kiln::emulator {

static Thread* current = nullptr;

template <class To, class From>
To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof(To));
    return to;
}

template <auto Kernel>
struct Exported;

template <class... Parameters, void (*Kernel)(Parameters...)>
struct Exported<Kernel> {
    template <class... Loaded>
    struct Caller {
        static void call(void** /*rest*/, auto... loaded) { Kernel(loaded...); }
    };

    template <class Next, class... Later>
    struct Caller<Next, Later...> {
        static void call(void** rest, auto... loaded) {
            Caller<Later...>::call(rest + 1, loaded..., *static_cast<Next*>(*rest));
        }
    };

    static void run(void** arguments) { Caller<Parameters...>::call(arguments); }

    static constexpr int kBytes[] = {sizeof(Parameters)..., 0};  // NOLINT(bugprone-sizeof-expression)
    static constexpr Entry kEntry = {run, &current, sizeof...(Parameters), kBytes};
};

}  // namespace kiln::emulator

#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __builtin_assume(condition) ((condition) ? void() : __builtin_trap())
#define threadIdx (::kiln::emulator::current->thread_index)
#define blockIdx (::kiln::emulator::current->block_index)
#define blockDim (::kiln::emulator::current->block_size)
#define gridDim (::kiln::emulator::current->grid_size)

inline void __syncthreads() {
    kiln::emulator::current->sync_block();
}
inline int __syncthreads_count(bool vote) {
    thread_local int votes = 0;  // The fibers of a block share a thread.
    votes += vote ? 1 : 0;
    __syncthreads();
    const int count = votes;
    __syncthreads();
    votes = 0;
    __syncthreads();
    return count;
}
inline void __syncwarp() {
    kiln::emulator::current->sync_warp();
}

template <class T>
T __shfl_sync(unsigned /*mask*/, T value, int lane, int width = 32) {
    using namespace kiln::emulator;
    return same_bits<T>(current->shuffle(same_bits<unsigned>(value), current->lane() / width * width + lane % width));
}

inline unsigned __ballot_sync(unsigned /*mask*/, bool vote) {
    return kiln::emulator::current->ballot(vote);
}
inline unsigned __reduce_max_sync(unsigned /*mask*/, unsigned value) {
    return kiln::emulator::current->largest(value);
}
inline int __reduce_add_sync(unsigned /*mask*/, int value) {
    return kiln::emulator::current->total(value);
}
inline int __popc(unsigned bits) {
    return __builtin_popcount(bits);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return static_cast<unsigned>((static_cast<unsigned long long>(high) << 32 | low) << shift % 32 >> 32);
}
inline int __clz(int bits) {
    return bits == 0 ? 32 : __builtin_clz(static_cast<unsigned>(bits));
}
inline void __threadfence() {}
inline int __ffs(int bits) {
    return __builtin_ffs(bits);
}
inline int __all_sync(unsigned mask, bool vote) {
    return __ballot_sync(mask, !vote) == 0 ? 1 : 0;
}
inline int __any_sync(unsigned mask, bool vote) {
    return __ballot_sync(mask, vote) != 0 ? 1 : 0;
}

inline float __uint_as_float(unsigned bits) {
    return kiln::emulator::same_bits<float>(bits);
}
inline unsigned __float_as_uint(float value) {
    return kiln::emulator::same_bits<unsigned>(value);
}
inline float __fmul_rn(float a, float b) {
    return a * b;
}

// The GPU's conversions saturate, and take NaN to 0, or for 64 bits to the least value.
inline int __float2int_rd(float value) {
    return isnan(value) ? 0 : static_cast<int>(fmin(fmax(floor(double{value}), -0x1p31), 0x1p31 - 1));
}

inline int __float2int_rn(float value) {
    return __float2int_rd(rintf(value));
}

inline long long __float2ll_rn(float value) {
    return isnan(value) ? -0x7FFFFFFFFFFFFFFFLL - 1 : llrintf(fminf(fmaxf(value, -0x1p63F), 0x1.fffffep62F));
}

inline unsigned __float2uint_rz(float value) {
    return static_cast<unsigned>(fmin(fmax(double{value}, 0.0), 0x1p32 - 1));
}

// Fibers take turns only at barriers and collectives, so every access is atomic.
template <class T>
T atomicAdd(T* address, T value) {
    const T old = *address;
    *address = old + value;
    return old;
}

inline unsigned atomicMax(unsigned* address, unsigned value) {
    const unsigned old = *address;
    *address = old > value ? old : value;
    return old;
}

struct alignas(8) uint2 {
    unsigned x, y;
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

template <class T>
void __stwb(T* address, T value) {
    *address = value;
}

#define sinpif(x) static_cast<float>(::sin(M_PI * (x)))
#define cospif(x) static_cast<float>(::cos(M_PI * (x)))
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
