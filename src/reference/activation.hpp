#pragma once

#include "config/spec.hpp"
#include "reference/dual.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

namespace kiln::detail::reference {

/// Calls `use(function, slope, curvature)` with a layer's activation and its two derivatives, on R.
template <class R, class Use>
void with_activation(const Layer& layer, const Use& use) {
    const R k = layer.activation_parameter;
    const auto zero = [](R) { return R(0); };
    const auto exp = [](R z) { return std::exp(z); };
    const auto sigmoid = [](R z) { return 1 / (1 + std::exp(-z)); };
    const auto bell = [=](R z) { return sigmoid(z) * sigmoid(-z); };
    const auto sech_squared = [](R z) { return 1 / (std::cosh(z) * std::cosh(z)); };
    const auto root = [](R z) { return std::sqrt(z * z + R(0.04)); };
    const auto normal_cdf = [](R z) { return std::erfc(-z / std::numbers::sqrt2_v<R>) / 2; };
    const auto normal_pdf = [](R z) { return std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi_v<R>); };
    switch (layer.activation) {
        case Activation::none: return use([](R z) { return z; }, [](R) { return R(1); }, zero);
        case Activation::relu:
            return use([](R z) { return z <= 0 ? R(0) : z; }, [](R z) { return z > 0 ? R(1) : R(0); }, zero);
        case Activation::leaky_relu:
            return use([=](R z) { return z > 0 ? z : k * z; }, [=](R z) { return z > 0 ? R(1) : k; }, zero);
        case Activation::sigmoid: return use(sigmoid, bell, [=](R z) { return -std::tanh(z / 2) * bell(z); });
        case Activation::silu:
            return use([](R z) { return z / (1 + std::exp(-z)); },
                       [=](R z) { return sigmoid(z) * (1 + z * sigmoid(-z)); },
                       [=](R z) { return bell(z) * (2 - z * std::tanh(z / 2)); });
        case Activation::tanh:
            return use([](R z) { return std::tanh(z); }, sech_squared,
                       [=](R z) { return -2 * std::tanh(z) * sech_squared(z); });
        case Activation::exponential: return use(exp, exp, exp);
        case Activation::sine:
            return use([=](R z) { return std::sin(k * z); }, [=](R z) { return k * std::cos(k * z); },
                       [=](R z) { return -k * k * std::sin(k * z); });
        case Activation::softplus:  // ln(1 + e^(kz)) / k, arranged so that the power cannot overflow.
            return use([=](R z) { return std::max(z, R(0)) + std::log1p(std::exp(-k * std::abs(z))) / k; },
                       [=](R z) { return sigmoid(k * z); }, [=](R z) { return k * bell(k * z); });
        case Activation::squareplus:  // (z + root) / 2 and (1 + z / root) / 2, arranged so that nothing cancels.
            return use([=](R z) { return std::max(z, R(0)) + R(0.02) / (root(z) + std::abs(z)); },
                       [=](R z) {
                           const R lesser = R(0.02) / (root(z) * (root(z) + std::abs(z)));
                           return z > 0 ? 1 - lesser : lesser;
                       },
                       [=](R z) { return R(0.02) / (root(z) * root(z) * root(z)); });
        case Activation::gelu:
            return use([=](R z) { return z * normal_cdf(z); }, [=](R z) { return normal_cdf(z) + z * normal_pdf(z); },
                       [=](R z) { return (2 - z * z) * normal_pdf(z); });
        case Activation::elu:
            return use([](R z) { return z > 0 ? z : std::expm1(z); }, [](R z) { return z > 0 ? R(1) : std::exp(z); },
                       [](R z) { return z > 0 ? R(0) : std::exp(z); });
    }
}

/// `function` of z, with the chain rule for a tangent.
template <class T, class Function, class Derivative>
T apply(const Function& function, [[maybe_unused]] const Derivative& derivative, T z) {
    if constexpr (kIsDual<T>) {
        return {function(z.value), derivative(z.value) * z.tangent};
    } else {
        return function(z);
    }
}

template <class T>
void activate(const Layer& layer, std::span<T> values) {
    with_activation<Real<T>>(layer, [&](auto function, auto slope, auto /*curvature*/) {
        for (T& z : values) z = apply(function, slope, z);
    });
}

/// Multiplies each gradient by the activation's derivative at the matching sum.
template <class T>
void multiply_by_slope(const Layer& layer, std::span<const T> sums, std::span<T> gradients) {
    with_activation<Real<T>>(layer, [&](auto /*function*/, auto slope, auto curvature) {
        for (std::size_t i = 0; i < sums.size(); ++i) gradients[i] *= apply(slope, curvature, sums[i]);
    });
}

/// Whether a derivative up to this order jumps at zero.
inline bool has_kink(Activation activation, int order) {
    return activation == Activation::relu || activation == Activation::leaky_relu ||
           (activation == Activation::elu && order > 1);
}

}  // namespace kiln::detail::reference
