// Each activation is a type with `of(z)`, for any scalar. A float parameter is given by its bits.
#pragma once

#include "scalar.cuh"

namespace kiln::device {
namespace activations {

// clang-format off
#define KILN_OF_Z template <class T> static KILN_DEVICE T of(T z)
struct None { KILN_OF_Z { return z; } };
struct Relu { KILN_OF_Z { return value_of(z) <= 0 ? T{} : z; } };  // Unlike a maximum, this keeps NaN.
struct Sigmoid { KILN_OF_Z { return logistic(z); } };
struct Silu { KILN_OF_Z { return z * logistic(z); } };
struct Tanh { KILN_OF_Z { return hyperbolic_tangent(z); } };
struct Exponential { KILN_OF_Z { return exponential(z); } };
struct Squareplus { KILN_OF_Z { return (z + square_root(z * z + 0.04F)) * 0.5F; } };
struct Gelu { KILN_OF_Z { return positive_part(z) - absolute(z) * normal_tail(absolute(z)); } };
struct Elu { KILN_OF_Z { return value_of(z) > 0 ? z : exponential(z) - 1.0F; } };

template <u32 Slope>
struct LeakyRelu { KILN_OF_Z { return value_of(z) > 0 ? z : z * __uint_as_float(Slope); } };

template <u32 Frequency>
struct Sine { KILN_OF_Z { return sine(z * __uint_as_float(Frequency)); } };

template <u32 Sharpness>
struct Softplus {
    KILN_OF_Z {
        // Split this way, the exponential cannot overflow.
        const float sharpness = __uint_as_float(Sharpness);
        return positive_part(z) + log_one_plus(exponential(absolute(z) * -sharpness)) * (1 / sharpness);
    }
};
#undef KILN_OF_Z
// clang-format on

}  // namespace activations

/// ReLU comes free with the conversion to 16 bits.
template <class Kind>
constexpr bool kIsFreeRelu = KILN_16_BITS&& kSame<Kind, activations::Relu>;

template <class Kind, class Sum>
KILN_DEVICE FloatPair activate_pair(Sum sums) {
    const FloatPair wide = widen(sums);
    return {Kind::of(wide.low), Kind::of(wide.high)};
}

/// Two sums become two inputs of the next layer.
template <class Kind, class Sum>
KILN_DEVICE StoredPair activate_and_store(Sum sums) {
    if constexpr (kIsFreeRelu<Kind>) {
        return ptx::narrow_relu(sums);
    } else if constexpr (kSame<Kind, activations::None> && kSame<Sum, StoredPair>) {
        return sums;
    } else {
        return to_stored(activate_pair<Kind>(sums));
    }
}

}  // namespace kiln::device
