// Each activation, with its value and two derivatives at z, given its parameter k. `typical_slope` is about the root
// mean square of the slope, over sums of ordinary size.
#pragma once

#include "ops/keys.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string_view>
#include <variant>

namespace kiln::detail {

struct ActivationTraits {
    std::string_view name;      ///< In a config, and in kernels/activations.cuh.
    std::string_view key = {};  ///< Of its parameter, if it has one.
    float parameter = 0;        ///< The default.
    Reals allowed = Reals::positive;
    bool parameter_scales_input = false;
    int kink_order = 0;  ///< Of the first derivative that jumps at zero. 0 if none does.
    bool explodes = false;
    bool is_in_tcnn = true;
};

namespace activations {

constexpr float kHalfTheTime = std::numbers::sqrt2_v<float> / 2;

auto sigmoid(auto z) {
    return 1 / (1 + std::exp(-z));
}
auto bell(auto z) {
    return sigmoid(z) * sigmoid(-z);
}

// clang-format off
#define KILN_OF_Z(function) template <class R> static R function([[maybe_unused]] R z, [[maybe_unused]] R k)

struct None {
    static constexpr ActivationTraits kTraits = {"None"};
    KILN_OF_Z(value) { return z; }
    KILN_OF_Z(slope) { return 1; }
    KILN_OF_Z(curvature) { return 0; }
    static float typical_slope(float /*k*/) { return 1; }
};

struct ReLU {
    static constexpr ActivationTraits kTraits = {.name = "ReLU", .kink_order = 1};
    KILN_OF_Z(value) { return z <= 0 ? 0 : z; }
    KILN_OF_Z(slope) { return z > 0 ? 1 : 0; }
    KILN_OF_Z(curvature) { return 0; }
    static float typical_slope(float /*k*/) { return kHalfTheTime; }
};

struct LeakyReLU {
    static constexpr ActivationTraits kTraits = {
        .name = "LeakyReLU", .key = "slope", .parameter = 0.01F, .allowed = Reals::zero_to_one, .kink_order = 1};
    KILN_OF_Z(value) { return z > 0 ? z : k * z; }
    KILN_OF_Z(slope) { return z > 0 ? 1 : k; }
    KILN_OF_Z(curvature) { return 0; }
    static float typical_slope(float k) { return kHalfTheTime * std::hypot(1.0F, k); }
};

struct Sigmoid {
    static constexpr ActivationTraits kTraits = {"Sigmoid"};
    KILN_OF_Z(value) { return sigmoid(z); }
    KILN_OF_Z(slope) { return bell(z); }
    KILN_OF_Z(curvature) { return -std::tanh(z / 2) * bell(z); }
    static float typical_slope(float /*k*/) { return 0.22F; }
};

struct SiLU {
    static constexpr ActivationTraits kTraits = {"SiLU"};
    KILN_OF_Z(value) { return z / (1 + std::exp(-z)); }
    KILN_OF_Z(slope) { return sigmoid(z) * (1 + z * sigmoid(-z)); }
    KILN_OF_Z(curvature) { return bell(z) * (2 - z * std::tanh(z / 2)); }
    static float typical_slope(float /*k*/) { return 0.55F; }
};

struct Tanh {
    static constexpr ActivationTraits kTraits = {"Tanh"};
    KILN_OF_Z(value) { return std::tanh(z); }
    KILN_OF_Z(slope) { return 1 / (std::cosh(z) * std::cosh(z)); }
    KILN_OF_Z(curvature) { return -2 * std::tanh(z) * slope(z, k); }
    static float typical_slope(float /*k*/) { return 0.85F; }
};

struct Exponential {
    static constexpr ActivationTraits kTraits = {.name = "Exponential", .explodes = true};
    KILN_OF_Z(value) { return std::exp(z); }
    KILN_OF_Z(slope) { return std::exp(z); }
    KILN_OF_Z(curvature) { return std::exp(z); }
    static float typical_slope(float /*k*/) { return 1; }
};

struct Sine {
    static constexpr ActivationTraits kTraits = {
        .name = "Sine", .key = "frequency", .parameter = 1, .parameter_scales_input = true};
    KILN_OF_Z(value) { return std::sin(k * z); }
    KILN_OF_Z(slope) { return k * std::cos(k * z); }
    KILN_OF_Z(curvature) { return -k * k * std::sin(k * z); }
    static float typical_slope(float k) { return kHalfTheTime * k; }
};

/// ln(1 + e^(kz)) / k, arranged so that the power cannot overflow.
struct Softplus {
    static constexpr ActivationTraits kTraits = {
        .name = "Softplus", .key = "sharpness", .parameter = 10, .parameter_scales_input = true};
    KILN_OF_Z(value) { return std::max(z, R(0)) + std::log1p(std::exp(-k * std::abs(z))) / k; }
    KILN_OF_Z(slope) { return sigmoid(k * z); }
    KILN_OF_Z(curvature) { return k * bell(k * z); }
    static float typical_slope(float /*k*/) { return 0.55F; }
};

/// (z + root) / 2, arranged so that nothing cancels.
struct Squareplus {
    static constexpr ActivationTraits kTraits = {"Squareplus"};
    template <class R> static R root(R z) { return std::sqrt(z * z + R(0.04)); }
    KILN_OF_Z(value) { return std::max(z, R(0)) + R(0.02) / (root(z) + std::abs(z)); }
    KILN_OF_Z(slope) {
        const R lesser = R(0.02) / (root(z) * (root(z) + std::abs(z)));
        return z > 0 ? 1 - lesser : lesser;
    }
    KILN_OF_Z(curvature) { return R(0.02) / (root(z) * root(z) * root(z)); }
    static float typical_slope(float /*k*/) { return 0.55F; }
};

struct GELU {
    static constexpr ActivationTraits kTraits = {.name = "GELU", .is_in_tcnn = false};
    template <class R> static R normal_cdf(R z) { return std::erfc(-z / std::numbers::sqrt2_v<R>) / 2; }
    template <class R> static R normal_pdf(R z) { return std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi_v<R>); }
    KILN_OF_Z(value) { return z * normal_cdf(z); }
    KILN_OF_Z(slope) { return normal_cdf(z) + z * normal_pdf(z); }
    KILN_OF_Z(curvature) { return (2 - z * z) * normal_pdf(z); }
    static float typical_slope(float /*k*/) { return 0.55F; }
};

struct ELU {
    static constexpr ActivationTraits kTraits = {.name = "ELU", .kink_order = 2, .is_in_tcnn = false};
    KILN_OF_Z(value) { return z > 0 ? z : std::expm1(z); }
    KILN_OF_Z(slope) { return z > 0 ? 1 : std::exp(z); }
    KILN_OF_Z(curvature) { return z > 0 ? 0 : std::exp(z); }
    static float typical_slope(float /*k*/) { return 0.85F; }
};

/// An exponential whose slope neither explodes nor vanishes, for densities.
struct TruncExp {
    static constexpr ActivationTraits kTraits = {.name = "TruncExp", .explodes = true, .is_in_tcnn = false};
    KILN_OF_Z(value) { return std::exp(z); }
    KILN_OF_Z(slope) { return std::exp(std::clamp<R>(z, -15, 15)); }
    KILN_OF_Z(curvature) { return std::abs(z) > 15 ? 0 : std::exp(z); }
    static float typical_slope(float /*k*/) { return 1; }
};

#undef KILN_OF_Z
// clang-format on

using Any = std::variant<None, ReLU, LeakyReLU, Sigmoid, SiLU, Tanh, Exponential, Sine, Softplus, Squareplus, GELU, ELU,
                         TruncExp>;

}  // namespace activations

}  // namespace kiln::detail
