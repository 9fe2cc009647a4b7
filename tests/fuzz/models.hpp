// Models of a few parameters, so that mutations land on structure rather than on weights.
#pragma once

#include "base/access.hpp"
#include "config/spec.hpp"
#include "fuzz/target.hpp"
#include "io/checkpoint.hpp"
#include "reference/optimizer.hpp"

#include <algorithm>

namespace kiln::fuzz {

/// Between them they have every optimizer that a snapshot can hold.
inline std::vector<Config> small_configs(Parts parts) {
    std::vector<Config> configs;
    for (
        const std::string optimizer :
        {R"({"otype":"Adam"})", R"({"otype":"Novograd"})", R"({"otype":"Lookahead","nested":{"otype":"SGD"}})",
         R"({"otype":"Ema","nested":{"otype":"ExponentialDecay","decay_start":1,"nested":{"otype":"SGD"}}})",
         R"({"otype":"Average","n_samples":2,"nested":{"otype":"Batched","nested":{"otype":"SGD"}}})",
         R"({"otype":"Composite","nested":[{"otype":"SGD","n_params_to_optimize":256},{"n_params_to_optimize":16}]})"}) {
        const Config config = Config::parse(
            R"({"encoding": {"otype": "HashGrid", "n_levels": 2, "n_features_per_level": 1, "log2_hashmap_size": 3,
                             "base_resolution": 4, "per_level_scale": 1.5}, "network": {"n_hidden_layers": 0}})",
            {.n_input_dims = 2, .n_output_dims = 1, .parts = parts, .overrides = {"optimizer=" + optimizer}});
        if (detail::Access::state(config)->training_problem.empty()) configs.push_back(config);
    }
    return configs;
}

/// The checkpoint after two steps.
inline std::filesystem::path trained_file(const Config& config) {
    const std::vector<float> gradients(static_cast<std::size_t>(config.n_params()), 0.25F);
    detail::io::Checkpoint checkpoint = {config, gradients, gradients, detail::OptimizerState{}};
    for (; checkpoint.steps < 2; ++checkpoint.steps) {
        detail::reference::optimize(*detail::Access::state(config), *checkpoint.optimizer, checkpoint.params,
                                    gradients);
    }
    std::filesystem::path file = scratch().path() / "trained";
    detail::io::write_checkpoint(file, checkpoint);
    return file;
}

/// Exporting fills in the state that a checkpoint lacks, which for a long average is rightly much.
inline bool has_little_state(const detail::OptimizerSpec& optimizer) {
    const auto* average = std::get_if<detail::Average>(&optimizer.kind);
    return (!average || average->n_samples <= 16) && std::ranges::all_of(optimizer.nested, has_little_state);
}

}  // namespace kiln::fuzz
