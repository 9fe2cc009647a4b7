// Small graphs, written briefly, against the float64 reference.
#pragma once

#include "support/matrices.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"
#include "support/specs.hpp"
#include "support/user_kernels.hpp"

#include <nlohmann/json.hpp>

namespace kiln::test {

/// Its inputs are `x` and `d`, of three columns each, and `i`, of one.
inline Config graph_of(std::string_view nodes, std::string_view outputs, std::vector<std::string> overrides = {}) {
    return Config::parse(
        fmt::format(
            R"({{"inputs": [{{"name": "x", "n_dims": 3}}, {{"name": "d", "n_dims": 3}}, {{"name": "i", "n_dims": 1}}],
                         "nodes": [{}], "outputs": [{}], "loss": {{"otype": "L2"}}}})",
            nodes, outputs),
        {.overrides = std::move(overrides), .strict = true});
}

/// An encoding, into a small network.
inline Config encoded(int n_inputs, std::string_view encoding, std::vector<std::string> overrides = {}) {
    return Config::parse(
        fmt::format(R"({{"encoding": {}, "network": {{"n_neurons": 16, "n_hidden_layers": 1, "activation": "Tanh"}},
                         "loss": {{"otype": "L2"}}}})",
                    encoding),
        {.n_input_dims = n_inputs, .n_output_dims = 3, .overrides = std::move(overrides), .strict = true});
}

struct CheckedCase {
    Config config;
    Path path = {};
    /// Unless the run is full, the emulator takes only these, and only their first derivatives.
    bool is_quick = false;
};

template <class On>
void check_cases(std::vector<CheckedCase> cases) {
    const bool is_whole = !std::is_same_v<On, OnEmulator> || full_run();
    std::erase_if(cases, [&](const CheckedCase& one) { return !is_whole && !one.is_quick; });
    REQUIRE(!cases.empty());
    in_parallel(cases.size(), [&](std::size_t number) {
        const Config& config = cases[number].config;
        const Path& path = cases[number].path;
        const std::string report =
            On::engine(path.compute_capability, path.choices)
                .check(config, {.rows = On::kIsGpu ? 20'011 : 301,
                                .passes = {.train = true, .backward = true, .second = is_whole}});
        INFO("case ", number, " on ", path.name(), ": ", nlohmann::json::parse(config.json()).dump(), " gave ",
             nlohmann::json::parse(report).dump());
        CHECK(nlohmann::json::parse(report).at("passed") == true);
        const bool fits_kernel = !std::is_same_v<On, OnCpu> && detail::embedding_problem(spec_of(config)).empty();
        if (is_whole && fits_kernel) check_in_kernel(On::engine(path.compute_capability), config, 150, true);
    });
}

}  // namespace kiln::test
