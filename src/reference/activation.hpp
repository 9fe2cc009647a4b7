#pragma once

#include "config/spec.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace kiln::detail::reference {

template <class T>
void activate(Activation activation, std::span<T> values) {
    const auto apply = [&](auto function) {
        for (T& z : values) z = function(z);
    };
    switch (activation) {
        case Activation::none: return;
        case Activation::relu: return apply([](T z) { return z > 0 ? z : T(0); });
        case Activation::leaky_relu: return apply([](T z) { return z > 0 ? z : T(0.01) * z; });
        case Activation::sigmoid: return apply([](T z) { return 1 / (1 + std::exp(-z)); });
        case Activation::silu: return apply([](T z) { return z / (1 + std::exp(-z)); });
        case Activation::tanh: return apply([](T z) { return std::tanh(z); });
        case Activation::exponential: return apply([](T z) { return std::exp(z); });
        case Activation::sine: return apply([](T z) { return std::sin(z); });
        case Activation::softplus:  // ln(1 + e^(10z)) / 10, arranged so that the power cannot overflow.
            return apply([](T z) { return std::max(z, T(0)) + std::log1p(std::exp(-10 * std::abs(z))) / 10; });
        case Activation::squareplus:  // (z + sqrt(z^2 + 0.04)) / 2, arranged so that nothing cancels.
            return apply([](T z) { return std::max(z, T(0)) + T(0.02) / (std::sqrt(z * z + T(0.04)) + std::abs(z)); });
    }
}

/// Multiplies each gradient by the activation's derivative at the matching sum.
template <class T>
void multiply_by_slope(Activation activation, std::span<const T> sums, std::span<T> gradients) {
    const auto apply = [&](auto slope) {
        for (std::size_t i = 0; i < sums.size(); ++i) gradients[i] *= slope(sums[i]);
    };
    const auto sigmoid = [](T z) { return 1 / (1 + std::exp(-z)); };
    switch (activation) {
        case Activation::none: return;
        case Activation::relu: return apply([](T z) { return z > 0 ? T(1) : T(0); });
        case Activation::leaky_relu: return apply([](T z) { return z > 0 ? T(1) : T(0.01); });
        case Activation::sigmoid: return apply([&](T z) { return sigmoid(z) * sigmoid(-z); });
        case Activation::silu: return apply([&](T z) { return sigmoid(z) * (1 + z * sigmoid(-z)); });
        case Activation::tanh: return apply([](T z) { return 1 / (std::cosh(z) * std::cosh(z)); });
        case Activation::exponential: return apply([](T z) { return std::exp(z); });
        case Activation::sine: return apply([](T z) { return std::cos(z); });
        case Activation::softplus: return apply([&](T z) { return sigmoid(10 * z); });
        case Activation::squareplus:  // (1 + z / root) / 2, arranged so that nothing cancels.
            return apply([](T z) {
                const T root = std::sqrt(z * z + T(0.04));
                const T lesser = T(0.02) / (root * (root + std::abs(z)));
                return z > 0 ? 1 - lesser : lesser;
            });
    }
}

/// Whether the derivative jumps at zero.
inline bool has_kink(Activation activation) {
    return activation == Activation::relu || activation == Activation::leaky_relu;
}

}  // namespace kiln::detail::reference
