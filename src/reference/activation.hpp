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

}  // namespace kiln::detail::reference
