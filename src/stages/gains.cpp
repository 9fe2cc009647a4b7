#include "stages/gains.hpp"

#include <cmath>
#include <numbers>

namespace kiln::detail {

device::GainJob gain_job(std::span<const Layer> layers, std::size_t layer) {
    // The gains are estimates, and fp16 has room for this many octaves over the whole MLP.
    constexpr float kLeeway = 4;
    const Layer& own = layers[layer];
    const float slope = own.is_first() ? 1 : layers[layer - 1].activation.typical_slope();
    return {.first = own.param_offset,
            .count = own.outputs * own.inputs,
            .factor = static_cast<float>(own.outputs) * slope * slope,
            .leeway = kLeeway / static_cast<float>(own.mlp_layers),
            .dither = std::fmod(0.5F + static_cast<float>(own.depth) * std::numbers::phi_v<float>, 1.0F)};
}

}  // namespace kiln::detail
