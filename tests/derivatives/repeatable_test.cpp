// Sums whose order must not matter.
#include "support/matrices.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <utility>

namespace kiln::test {
namespace {

std::vector<float> trained_params(const Config& config, std::int64_t rows, int steps) {
    const Engine engine = gpu_engine();
    const auto make = [&](int columns, std::uint32_t seed) {
        std::vector<float> values(static_cast<std::size_t>(rows * columns));
        for (float& value : values) value = static_cast<float>((seed = seed * 1664525 + 1013904223) >> 8) * 0x1p-24F;
        return DeviceMatrix(engine, values, columns);
    };
    const DeviceMatrix x = make(config.n_input_dims(), 1);
    const DeviceMatrix target = make(config.n_output_dims(), 2);
    Trainer trainer{Model(engine, config)};
    for (int step = 0; step < steps; ++step) trainer.step(x.rows(step % 7, rows - 7), target.rows(step % 7, rows - 7));
    CHECK(trainer.status().steps == steps);
    return trainer.model().params();
}

TEST_CASE("a deterministic model has the same bits after 1000 steps" * doctest::test_suite("gpu")) {
    constexpr std::int64_t kRows = 50000;
    (void)gpu_engine();
    const auto workloads = nlohmann::json::parse(std::ifstream("bench/workloads.json"));
    std::vector<Config> configs = {
        small_config(extras), small_config({"deterministic=true", "precision=fp32"}),
        small_config({"deterministic=true", "network.n_neurons=300", "optimizer.otype=Novograd"})};
    for (const auto& workload : workloads) {
        const Config config = Config::parse(workload.at("config").dump(), {.overrides = {"deterministic=true"}});
        if (config.n_params() < 100'000'000) configs.push_back(config);
    }
    in_parallel(configs.size(), [&](std::size_t i) {
        INFO(configs[i].json());
        CHECK((trained_params(configs[i], kRows, 1000) == trained_params(configs[i], kRows, 1000)));
    });
    // Otherwise the above would show nothing.
    CHECK((trained_params(small_config(), kRows, 1000) != trained_params(small_config(), kRows, 1000)));
}

TEST_CASE_TEMPLATE_DEFINE("rows in one cell, and a row that is not finite, reach the tables by every way", On, tables) {
    constexpr std::int64_t kRows = 333;
    for (int way = 0; way < 4; ++way) {
        CAPTURE(way);
        const Engine engine = On::engine(90, {.scatter_in_shared = way % 2 == 0});
        Model model(
            engine,
            Config::parse(
                R"({"encoding": {"otype": "HashGrid", "n_levels": 5, "log2_hashmap_size": 9, "base_resolution": 3}})",
                {.n_input_dims = 3,
                 .parts = Parts::encoding,
                 .overrides = {way < 2 ? "deterministic=false" : "deterministic=true"}}));
        const detail::Spec& spec = spec_of(model.config());
        auto data = detail::reference::make_gradient_case(spec, kRows, 8);
        for (std::size_t i = 3; i < data.input.size(); ++i) {
            if (i / 3 % 21 != 0) data.input[i] = data.input[i - 3] + 0.004F;
        }
        const auto want = detail::reference::backward_exactly(
            spec, data.params, {{data.input.data(), kRows, 3}, {data.output_gradient.data(), kRows, 10}});
        const DeviceMatrix x(engine, data.input, 3);
        for (const Gradients mode : {Gradients::overwrite, Gradients::accumulate}) {
            model.backward(x.view(), DeviceMatrix(engine, data.output_gradient, 10).view(), {.gradients = mode});
        }
        std::vector<float> halved = model.gradients();
        for (float& value : halved) value /= 2;
        CHECK(relative_error(halved, want.params) < 1e-4);

        const auto is_spoilt = [&] {
            model.backward(DeviceMatrix(engine, data.input, 3).view(),
                           DeviceMatrix(engine, data.output_gradient, 10).view());
            return !std::ranges::all_of(model.gradients(), [](float value) { return std::isfinite(value); });
        };
        for (float* value : {&data.input[40], &data.output_gradient[77]}) {
            CHECK_FALSE(is_spoilt());
            const float sound = std::exchange(*value, INFINITY);
            CHECK(is_spoilt());
            *value = sound;
        }
    }
}
TEST_CASE_TEMPLATE_INVOKE(tables, OnEmulator);
KILN_ALSO_ON_GPU(tables);

TEST_CASE_TEMPLATE_DEFINE("looking features up ahead changes no bit, whatever the workspace", On, gathering) {
    const Config config = small_config();
    const auto data = detail::reference::make_check_case(spec_of(config), 5000, 6);
    const auto infer = [&](const detail::PlanChoices& choices, std::size_t workspace_bytes) {
        const Engine engine = On::engine(90, choices);
        Model model(engine, config);
        model.set_params(data.params);
        CHECK((model.workspace_bytes() > 0) == choices.gather.has_value());
        Workspace workspace(engine, workspace_bytes);
        return infer_rows(engine, model, data.input, {.workspace = &workspace});
    };
    const std::vector<float> direct = infer({}, 0);
    CHECK(relative_error(direct, data.expected) <= data.tolerance);
    CHECK((infer({.gather = true}, 20000) == direct));
    CHECK((infer({.gather = true, .level_bytes = 600}, 1 << 20) == direct));
}
TEST_CASE_TEMPLATE_INVOKE(gathering, OnEmulator);
KILN_ALSO_ON_GPU(gathering);

}  // namespace
}  // namespace kiln::test
