// Arithmetic on `kiln::vec`, and random numbers, for a user's kernel that includes <kiln/math.cuh>.
#pragma once

#include "embedded/types.cuh"

namespace kiln {

// Element by element. A float on either side stands for all.
#define KILN_OPERATOR(op)                                                                   \
    template <int Length>                                                                   \
    __device__ __forceinline__ vec<Length>& operator op##=(vec<Length>& a, vec<Length> b) { \
        for (int i = 0; i < Length; ++i) a[i] op## = b[i];                                  \
        return a;                                                                           \
    }                                                                                       \
    template <int Length>                                                                   \
    __device__ __forceinline__ vec<Length> operator op(vec<Length> a, vec<Length> b) {      \
        return a op## = b;                                                                  \
    }                                                                                       \
    template <int Length>                                                                   \
    __device__ __forceinline__ vec<Length> operator op(vec<Length> a, float b) {            \
        return a op filled<Length>(b);                                                      \
    }                                                                                       \
    template <int Length>                                                                   \
    __device__ __forceinline__ vec<Length> operator op(float a, vec<Length> b) {            \
        return filled<Length>(a) op b;                                                      \
    }

template <int Length>
__device__ __forceinline__ vec<Length> filled(float value) {
    vec<Length> all;
    for (float& element : all.values) element = value;
    return all;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator.
KILN_OPERATOR(+)
KILN_OPERATOR(-)
KILN_OPERATOR(*)
KILN_OPERATOR(/)
// NOLINTEND(bugprone-macro-parentheses)
#undef KILN_OPERATOR

template <int Length>
__device__ __forceinline__ vec<Length> operator-(vec<Length> a) {
    return -1.0F * a;
}

template <int Length>
__device__ __forceinline__ float dot(vec<Length> a, vec<Length> b) {
    float sum = 0;
    for (int i = 0; i < Length; ++i) sum += a[i] * b[i];
    return sum;
}

template <int Length>
__device__ __forceinline__ vec<Length> normalize(vec<Length> a) {
    return a * (1 / sqrtf(dot(a, a)));
}

template <int Length, int Other>
__device__ __forceinline__ vec<Length + Other> join(vec<Length> first, vec<Other> second) {
    vec<Length + Other> both;
    for (int i = 0; i < Length; ++i) both[i] = first[i];
    for (int i = 0; i < Other; ++i) both[Length + i] = second[i];
    return both;
}

/// Row `row` of a dense matrix with Length columns.
template <int Length>
__device__ __forceinline__ vec<Length> load(const float* matrix, long long row = 0) {
    vec<Length> values;
    for (int i = 0; i < Length; ++i) values[i] = matrix[row * Length + i];
    return values;
}

template <int Length>
__device__ __forceinline__ void store(vec<Length> values, float* matrix, long long row = 0) {
    for (int i = 0; i < Length; ++i) matrix[row * Length + i] = values[i];
}

/// A sequence for each pair of numbers, such as a frame and a pixel. It is SplitMix64.
class Random {
public:
    __device__ __forceinline__ Random(unsigned first, unsigned second)
        : state_(mixed(static_cast<unsigned long long>(first) << 32 | second)) {}

    /// Uniform in [0, 1).
    __device__ __forceinline__ float uniform() { return static_cast<float>(bits() >> 8) * 0x1p-24F; }

    /// Uniform among the whole numbers from 0 up to the count.
    __device__ __forceinline__ int below(int count) {
        return static_cast<int>(static_cast<unsigned long long>(bits()) * count >> 32);
    }

private:
    static __device__ __forceinline__ unsigned long long mixed(unsigned long long x) {
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ULL;
        x = (x ^ x >> 27) * 0x94D049BB133111EBULL;
        return x ^ x >> 31;
    }

    __device__ __forceinline__ unsigned bits() {
        return static_cast<unsigned>(mixed(state_ += 0x9E3779B97F4A7C15ULL) >> 32);
    }

    unsigned long long state_;
};

}  // namespace kiln
