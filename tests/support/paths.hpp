// The ways through the planner, and a small model that exercises every kind of work.
#pragma once

#include "support/engines.hpp"
#include "support/specs.hpp"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

// Runs a TEST_CASE_TEMPLATE_DEFINE on the GPU too, in the suite that is skipped without one.
#define KILN_ALSO_ON_GPU(id)                            \
    TEST_SUITE_BEGIN("gpu");                            \
    TEST_CASE_TEMPLATE_INVOKE(id, ::kiln::test::OnGpu); \
    TEST_SUITE_END()

namespace kiln::test {

struct Path {
    int compute_capability = 90;
    detail::PlanChoices choices = {};

    /// The oldest architecture has no bf16.
    [[nodiscard]] Path suited_to(const Config& config) const {
        const bool is_bfloat = detail::Access::state(config)->precision == detail::Precision::bf16;
        return {is_bfloat ? std::max(compute_capability, 80) : compute_capability, choices};
    }

    [[nodiscard]] std::string name() const {
        return fmt::format("sm_{}, at least {}{}{}", compute_capability, name_of(choices.at_least),
                           choices.encode_apart ? ", encoding apart" : "", choices.global_tape ? ", global tape" : "");
    }
};

/// One for each plan.
inline const std::vector<Path> every_plan = {
    {90}, {90, {.at_least = detail::PlanKind::streamed}}, {90, {.at_least = detail::PlanKind::layered}}};

/// Cycles through architectures and forced plans with coprime periods, so that every pair comes up.
inline Path path_number(std::size_t number) {
    constexpr int kArchitectures[] = {90, 86, 90, 75, 80, 120, 90, 100, 75};
    const detail::PlanChoices choices[] = {
        {},
        {.at_least = detail::PlanKind::streamed, .longest_segment = 0, .bin_rows = true},
        {.at_least = detail::PlanKind::layered, .sort_updates = true},
        {.encode_apart = true, .gather = true, .level_bytes = 1200},
        {.global_tape = true, .longest_segment = 2, .scatter_in_shared = false, .tiles = 1},
        {.at_least = detail::PlanKind::streamed, .encode_apart = true},
        {.gather = true, .scatter_in_shared = false, .sort_updates = true, .mark_gradients = true}};
    return {kArchitectures[number % std::size(kArchitectures)], choices[number % std::size(choices)]};
}

inline Config small_config(std::vector<std::string> overrides = {}) {
    return Config::parse(R"({
        "n_input_dims": 4, "n_output_dims": 6,
        "encoding": {"otype": "Composite", "nested": [
            {"otype": "HashGrid", "n_dims_to_encode": 2, "n_levels": 4, "log2_hashmap_size": 8, "base_resolution": 5},
            {"otype": "OneBlob", "n_dims_to_encode": 1, "n_bins": 8},
            {"otype": "Frequency", "n_frequencies": 3}]},
        "network": {"n_neurons": 40, "n_hidden_layers": 3},
        "loss": {"otype": "L2"},
        "optimizer": {"otype": "Adam", "learning_rate": 0.01}
    })",
                         {.overrides = std::move(overrides)});
}

/// Edits that give it what tiny-cuda-nn lacks.
inline const std::vector<std::string> extras = {"network.bias=true", "network.skip_connections=[2]",
                                                "network.activation=Softplus", "deterministic=true"};

}  // namespace kiln::test
