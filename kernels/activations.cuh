#pragma once

#include "scalar.cuh"

namespace kiln::device {

enum class Activation { none, relu, leaky_relu, sigmoid, silu, tanh, exponential, sine, softplus, squareplus };

template <Activation Kind, class T>
KILN_DEVICE T activate(T z) {
    if constexpr (Kind == Activation::none) {
        return z;
    } else if constexpr (Kind == Activation::relu) {
        return positive_part(z);
    } else if constexpr (Kind == Activation::leaky_relu) {
        return value_of(z) > 0 ? z : z * 0.01F;
    } else if constexpr (Kind == Activation::sigmoid) {
        return logistic(z);
    } else if constexpr (Kind == Activation::silu) {
        return z * logistic(z);
    } else if constexpr (Kind == Activation::tanh) {
        return hyperbolic_tangent(z);
    } else if constexpr (Kind == Activation::exponential) {
        return exponential(z);
    } else if constexpr (Kind == Activation::sine) {
        return sine(z);
    } else if constexpr (Kind == Activation::softplus) {
        // Split this way, the exponential cannot overflow.
        return positive_part(z) + log_one_plus(exponential(absolute(z) * -10.0F)) * 0.1F;
    } else {
        static_assert(Kind == Activation::squareplus);
        return (z + square_root(z * z + 0.04F)) * 0.5F;
    }
}

template <Activation Kind, class Sum>
KILN_DEVICE FloatPair activate_pair(Sum sums) {
    const FloatPair wide = widen(sums);
    return {activate<Kind>(wide.low), activate<Kind>(wide.high)};
}

/// Two sums become two inputs of the next layer.
template <Activation Kind, class Sum>
KILN_DEVICE StoredPair activate_and_store(Sum sums) {
    if constexpr (TCNN_HALF_PRECISION && Kind == Activation::relu) {
        return ptx::narrow_relu(sums);
    } else {
        return to_stored(activate_pair<Kind>(sums));
    }
}

}  // namespace kiln::device
