#include "config/initial_params.hpp"

#include "base/integers.hpp"
#include "config/pcg32.hpp"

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

float weight_bound(const Spec& spec, const Layer& layer) {
    const auto columns = static_cast<float>(layer.inputs);
    if (!spec.siren_init) return std::sqrt(6.0F / (columns + static_cast<float>(layer.stored_outputs)));
    return &layer == &spec.layers.front() ? 30.0F / columns : std::sqrt(6.0F / columns);
}

/// tiny-cuda-nn fills a grid on the GPU, in blocks of 128 threads that each take four consecutive draws.
void fill_grid(float* values, std::int64_t count, Pcg32 random) {
    const std::int64_t threads = round_up(divide_up(count, 4), 128);
    for (std::int64_t thread = 0; thread < threads; ++thread) {
        for (std::int64_t i = thread; i < 4 * threads; i += threads) {
            const float value = uniform(random, 1e-4F);
            if (i < count) values[i] = value;
        }
    }
}

}  // namespace

std::vector<float> initial_params(const Spec& spec, std::uint64_t seed) {
    std::vector<float> params(static_cast<std::size_t>(spec.n_params));
    for (const Layer& layer : spec.layers) {
        Pcg32 random = stream_at(seed, layer.param_offset);
        const float bound = weight_bound(spec, layer);
        float* const weights = params.data() + layer.param_offset;
        for (int i = 0; i < layer.stored_outputs * layer.inputs; ++i) weights[i] = uniform(random, bound);
    }
    for (const Encoding* encoding : grids_of(spec.encoding)) {
        const auto& grid = std::get<Grid>(encoding->kind);
        fill_grid(params.data() + grid.param_offset, grid.n_params, stream_at(seed, grid.param_offset));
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
