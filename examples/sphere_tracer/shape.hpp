// The shape to learn, and a model fitted to it.
#pragma once

#include <kiln/kiln.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <random>
#include <vector>

namespace tracer {

inline constexpr const char* kDescription = R"({
    "n_input_dims": 3, "n_output_dims": 1,
    "encoding": {"otype": "HashGrid", "n_levels": 4, "n_features_per_level": 4, "log2_hashmap_size": 19,
                 "base_resolution": 16, "per_level_scale": 1.7},
    "network": {"n_neurons": 32, "n_hidden_layers": 2},
    "loss": {"otype": "L1"},
    "optimizer": {"otype": "ExponentialDecay", "decay_start": 200, "decay_interval": 50, "decay_base": 0.7,
                  "nested": {"otype": "Adam", "learning_rate": 0.005, "beta2": 0.99, "epsilon": 1e-15}}
})";

/// A ball carved from a gyroid's wall, in the middle of the unit cube. It never overstates the distance by much.
inline float shape(float x, float y, float z) {
    const float u = 21 * (x - 0.5F);
    const float v = 21 * (y - 0.5F);
    const float w = 21 * (z - 0.5F);
    const float gyroid = std::sin(u) * std::cos(v) + std::sin(v) * std::cos(w) + std::sin(w) * std::cos(u);
    const float wall = std::abs(gyroid) / 34 - 0.016F;
    const float ball = std::hypot(u, v, w) / 21 - 0.4F;
    const float rounding = std::max(0.03F - std::abs(wall - ball), 0.0F);
    return std::max(wall, ball) + rounding * rounding / 0.12F;
}

/// Trains on batches of random points, most of them near the surface. Returns the last batch's mean error.
inline double fit_shape(const kiln::Engine& engine, const kiln::Model& model, std::size_t rows, std::size_t steps) {
    const std::size_t batches = std::min<std::size_t>(steps, 32);
    std::vector<float> points;
    std::vector<float> distances;
    std::minstd_rand random;
    std::uniform_real_distribution<float> unit;
    while (distances.size() < batches * rows) {
        const float point[] = {unit(random), unit(random), unit(random)};
        const float distance = shape(point[0], point[1], point[2]);
        if (std::abs(distance) > 0.02F && unit(random) > 0.1F) continue;
        points.insert(points.end(), point, point + 3);
        distances.push_back(distance);
    }
    const kiln::Buffer x(engine, points);
    const kiln::Buffer target(engine, distances);

    kiln::Trainer trainer(model);
    for (std::size_t step = 0; step < steps; ++step) {
        const std::size_t first = step % batches * rows;
        trainer.step({x.data<float>() + 3 * first, rows, 3}, {target.data<float>() + first, rows, 1});
    }
    return trainer.loss();
}

}  // namespace tracer
