#include "plan/gains.hpp"

#include <cmath>
#include <numbers>

namespace kiln::detail {
namespace {

/// About the root mean square of an activation's slope, over sums of ordinary size.
float typical_slope(const Layer& layer) {
    constexpr float kHalfTheTime = std::numbers::sqrt2_v<float> / 2;
    switch (layer.activation) {
        case Activation::relu:
        case Activation::leaky_relu: return kHalfTheTime * std::hypot(1.0F, layer.activation_parameter);
        case Activation::sine: return kHalfTheTime * layer.activation_parameter;
        case Activation::sigmoid: return 0.22F;
        case Activation::tanh:
        case Activation::elu: return 0.85F;
        case Activation::silu:
        case Activation::gelu:
        case Activation::softplus:
        case Activation::squareplus: return 0.55F;
        case Activation::none:
        case Activation::exponential: break;
    }
    return 1;
}

}  // namespace

device::GainJob gain_job(const Spec& spec, std::size_t layer) {
    // The gains are estimates, and fp16 has room for this many octaves over the whole network.
    constexpr float kLeeway = 4;
    const Layer& own = spec.layers[layer];
    const float slope = layer == 0 ? 1 : typical_slope(spec.layers[layer - 1]);
    return {.first = own.param_offset,
            .count = own.outputs * own.inputs,
            .factor = static_cast<float>(own.outputs) * slope * slope,
            .leeway = kLeeway / static_cast<float>(spec.layers.size()),
            .dither = std::fmod(0.5F + static_cast<float>(layer) * std::numbers::phi_v<float>, 1.0F)};
}

}  // namespace kiln::detail
