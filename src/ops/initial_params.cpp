#include "ops/initial_params.hpp"

#include "base/integers.hpp"
#include "ops/geometric_init.hpp"
#include "ops/padding.hpp"
#include "ops/pcg32.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

namespace kiln::detail {
namespace {

float uniform(Pcg32& random, float bound) {
    return (static_cast<float>(random.next() >> 9) * 0x1p-22F - 1.0F) * bound;
}

Pcg32 stream_at(std::uint64_t seed, std::int64_t position) {
    Pcg32 random(seed);
    random.advance(static_cast<std::uint64_t>(position));
    return random;
}

float weight_bound(const Mlp& mlp, const Layer& layer) {
    const auto columns = static_cast<float>(layer.inputs);
    if (!mlp.siren_init) return std::sqrt(6.0F / (columns + static_cast<float>(layer.stored_outputs)));
    return layer.is_first() ? 30.0F / columns : std::sqrt(6.0F / columns);
}

void fill(float* values, int count, float bound, Pcg32 random) {
    for (int i = 0; i < count; ++i) values[i] = uniform(random, bound);
}

/// As Sitzmann et al. do. Padding is no input: it does not count in the fan-in, and beside a bias it starts at 0.
void fill_siren_layer(const Mlp& mlp, const Encoding& features, const Layer& layer, std::uint64_t seed, float* params) {
    const Constants constants = constant_inputs(features, layer);
    const auto fan_in = std::max(1.0F, static_cast<float>(std::ranges::count(constants, std::optional<float>())));
    const float bound = layer.is_first() ? 1 / fan_in : std::sqrt(6 / fan_in) / mlp.siren_frequency;
    float* const weights = params + layer.param_offset;
    const int count = layer.stored_outputs * layer.inputs;
    fill(weights, count, bound, stream_at(seed, layer.param_offset));
    if (!layer.bias) return;
    for (int i = 0; i < count; ++i) {
        if (constants[i % layer.inputs]) weights[i] = 0;
    }
    fill(params + layer.bias_offset, layer.stored_outputs, 1 / std::sqrt(fan_in), stream_at(seed, layer.bias_offset));
}

void fill_grid(float* values, const Grid& grid, Pcg32 random) {
    const std::int64_t threads = initial_grid_stride(grid);
    for (std::int64_t thread = 0; thread < threads; ++thread) {
        for (std::int64_t i = thread; i < 4 * threads; i += threads) {
            const float value = uniform(random, grid.initial_bound) + grid.initial_center;
            if (i < grid.n_params) values[i] = value;
        }
    }
}

void fill_projection(float* values, const RandomFourier& part, Pcg32 random) {
    for (std::int64_t i = 0; i < part.n_params(); ++i) values[i] = static_cast<float>(part.scale * random.gaussian());
}

}  // namespace

std::vector<float> initial_network_params(const ModelGraph& model, std::uint64_t seed) {
    std::vector<float> params(static_cast<std::size_t>(n_network_params(model)));
    for (std::size_t node = 0; node < model.nodes.size(); ++node) {
        for (const Layer& layer : model.layers_of(node)) {
            const Mlp& mlp = *model.mlp(node);
            if (mlp.siren_frequency > 0) {
                fill_siren_layer(mlp, model.features_of(node).encoding, layer, seed, params.data());
            } else {
                fill(params.data() + layer.param_offset, layer.stored_outputs * layer.inputs, weight_bound(mlp, layer),
                     stream_at(seed, layer.param_offset));
            }
        }
    }
    // Gaussian values take two draws, so they come from far along the stream.
    for (std::size_t node = 0; node < model.nodes.size(); ++node) {
        if (const Mlp* mlp = model.mlp(node); mlp != nullptr && mlp->is_geometric)
            start_as_sphere(model, node, stream_at(seed, static_cast<std::int64_t>(node + 1) << 40), params.data());
    }
    for_each_part_in<RandomFourier>(model, [&](const RandomFourier& part) {
        fill_projection(&params[part.param_offset], part, stream_at(seed, 2 * (limits::kParams + part.param_offset)));
    });
    return params;
}

std::int64_t initial_grid_stride(const Grid& grid) {
    return round_up(divide_up(grid.n_params, 4), 128);
}

std::vector<float> initial_params(const ModelGraph& model, std::uint64_t seed) {
    std::vector<float> params(static_cast<std::size_t>(model.n_params));
    for (int instance = 0; instance < model.n_instances; ++instance) {
        constexpr std::uint64_t kGoldenRatio = 0x9E37'79B9'7F4A'7C15;
        const std::uint64_t own_seed = seed + instance * kGoldenRatio;
        float* own = params.data() + instance * model.instance_params;
        std::ranges::copy(initial_network_params(model, own_seed), own);
        for_each_part_in<Grid>(model, [&](const Grid& grid) {
            fill_grid(own + grid.param_offset, grid, stream_at(own_seed, grid.param_offset));
        });
    }
    return params;
}

std::uint64_t trainer_seed(std::uint64_t seed) {
    std::seed_seq sequence{static_cast<std::uint32_t>(seed)};
    std::array<std::uint32_t, 2> words{};
    sequence.generate(words.begin(), words.end());
    return words[0];
}

}  // namespace kiln::detail
