#pragma once

#include <kiln/config.hpp>

namespace kiln::test {

inline constexpr std::string_view kSmallNerf = R"({
    "inputs": [{"name": "position", "n_dims": 3}, {"name": "direction", "n_dims": 3}],
    "nodes": [
        {"name": "features", "otype": "HashGrid", "input": "position", "n_levels": 4, "n_features_per_level": 4, "base_resolution": 4, "log2_hashmap_size": 8},
        {"name": "geometry", "otype": "MLP", "input": "features", "n_output_dims": 16, "n_neurons": 32, "n_hidden_layers": 1},
        {"name": "view", "otype": "SphericalHarmonics", "input": "direction", "degree": 4},
        {"name": "color", "otype": "MLP", "input": ["geometry", "view"], "n_output_dims": 3, "n_neurons": 64, "n_hidden_layers": 2, "output_activation": "Sigmoid"},
        {"name": "density", "otype": "TruncExp", "input": "geometry[0]"}],
    "outputs": ["color", "density"],
    "loss": {"otype": "L2"}, "optimizer": {"otype": "Adam", "learning_rate": 0.01}
})";

inline Config small_nerf(const ConfigOptions& options = {}) {
    return Config::parse(kSmallNerf, options);
}

}  // namespace kiln::test
