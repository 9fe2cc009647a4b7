// Rows that the device decides on: a count in its memory, and a weight for each row.
#include "operators/checks.hpp"
#include "support/cuda_graph.hpp"

#include <cmath>

namespace kiln::test {
namespace {

constexpr const char* kRowsGrid =
    R"({"otype": "HashGrid", "n_levels": 3, "base_resolution": 4, "log2_hashmap_size": 9})";

/// Of a row of zeros, as a silent row's features are, its formula makes NaN.
Config normalising_graph() {
    return graph_of(
        R"json({"name": "a", "otype": "MLP", "input": ["x", "d", "i", "x", "d", "x"], "n_output_dims": 3, "n_neurons": 16, "n_hidden_layers": 1, "activation": "Tanh"},
        {"name": "unit", "otype": "Formula", "formula": "a / norm(a)"},
        {"name": "y", "otype": "MLP", "input": "unit", "n_output_dims": 3, "n_neurons": 16, "n_hidden_layers": 1, "activation": "Tanh"})json",
        R"("y")");
}

template <class On>
std::vector<CheckedCase> row_cases() {
    using enum detail::PlanKind;
    std::vector<CheckedCase> cases = {{encoded(3, kRowsGrid)}};
    if (std::is_same_v<On, OnEmulator> && !full_run()) return cases;
    cases.insert(cases.end(), {{encoded(3, kRowsGrid),
                                {90, {.global_tape = true, .gather = true, .sort_updates = true, .bin_rows = true}}},
                               {encoded(3, kRowsGrid, {"deterministic=true"}), {86, {.at_least = layered}}},
                               {encoded(3, kRowsGrid, {"n_instances=3"})},
                               {normalising_graph()},
                               {normalising_graph(), {80, {.mlps_apart = true}}}});
    return cases;
}

struct StepResults {
    double loss = 0;
    std::vector<float> gradients;
    std::vector<float> input_gradient;
};

StepResults results_of_step(Trainer& trainer, const Engine& engine, std::span<const float> input,
                            std::span<const float> target, StepOptions options) {
    const DeviceMatrix x(engine, input, trainer.model().config().n_input_dims());
    const DeviceMatrix dx(engine, x.view().rows, static_cast<int>(x.view().cols));
    options.input_gradient = dx.view();
    options.optimize = false;
    trainer.step(x.view(), DeviceMatrix(engine, target, 3).view(), options);
    return {trainer.loss(), trainer.model().gradients(), dx.read()};
}

TEST_CASE_TEMPLATE_DEFINE("a call with a count on the device is the call of so many rows", On, counted) {
    for (const CheckedCase& one : row_cases<On>()) {
        const Config& config = one.config;
        const Path& path = one.path;
        INFO(path.name(), ": ", nlohmann::json::parse(config.json()).dump());
        const Engine engine = On::engine(path.compute_capability, path.choices);
        const int bound = On::kIsGpu ? 300'000 : 1100;
        const auto data = detail::reference::make_loss_case(spec_of(config), 500, 1).value();
        const int n_inputs = config.n_input_dims();
        Model model(engine, config);
        model.set_params(data.params);
        Trainer trainer(model);

        for (const int count : {bound / 5 + 3, 1, bound + 9}) {
            CAPTURE(count);
            const int rows = std::min(count, bound);
            const auto repeated = [&](const std::vector<float>& values, int columns, int length) {
                std::vector<float> all(static_cast<std::size_t>(length) * columns, std::nanf(""));
                for (int i = 0; i < rows * columns; ++i) all[i] = values[i % values.size()];
                return all;
            };
            const Buffer on_device(engine, std::array{count});
            const auto* row_count = on_device.data<std::int32_t>();
            // Past the count, every bit is as it was.
            const auto check_rows = [&](const std::vector<float>& got, const std::vector<float>& want) {
                CHECK(distance(std::span(got).first(want.size()), want) < 1e-3);
                CHECK(std::all_of(got.begin() + std::ssize(want), got.end(),
                                  [](float value) { return std::bit_cast<int>(value) == -1; }));
            };
            check_rows(infer_rows(engine, model, repeated(data.input, n_inputs, bound), {.row_count = row_count}),
                       infer_rows(engine, model, repeated(data.input, n_inputs, rows)));

            const StepResults got = results_of_step(trainer, engine, repeated(data.input, n_inputs, bound),
                                                    repeated(data.target, 3, bound), {.row_count = row_count});
            const StepResults want = results_of_step(trainer, engine, repeated(data.input, n_inputs, rows),
                                                     repeated(data.target, 3, rows), {});
            CHECK(got.loss == doctest::Approx(want.loss).epsilon(1e-4));
            CHECK(distance(got.gradients, want.gradients) < 2e-3);
            check_rows(got.input_gradient, want.input_gradient);
        }

        for (const int count : {0, -5}) {
            const Buffer on_device(engine, std::array{count});
            trainer.step(DeviceMatrix(engine, 64, n_inputs).view(), DeviceMatrix(engine, 64, 3).view(),
                         {.row_count = on_device.data<std::int32_t>()});
            CHECK(trainer.status().steps == 0);
            CHECK(model.params() == data.params);
        }
    }
}
TEST_CASE_TEMPLATE_INVOKE(counted, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(counted);

/// A row of weight w is that row w times over.
TEST_CASE_TEMPLATE_DEFINE("a step weighs each row, and ignores one of weight 0", On, weighted) {
    for (const CheckedCase& one : row_cases<On>()) {
        const Config& config = one.config;
        const Path& path = one.path;
        INFO(path.name(), ": ", nlohmann::json::parse(config.json()).dump());
        const Engine engine = On::engine(path.compute_capability, path.choices);
        const int rows = On::kIsGpu ? 90'000 : 300;
        auto data = detail::reference::make_loss_case(spec_of(config), rows, 1).value();
        const int n_inputs = config.n_input_dims();
        Model model(engine, config);
        model.set_params(data.params);
        Trainer trainer(model);

        std::vector<float> weights;
        std::vector<float> input;
        std::vector<float> target;
        for (std::ptrdiff_t row = 0; row < rows; ++row) {
            const auto weight = 2 - row % 3;
            weights.push_back(static_cast<float>(weight));
            for (int copy = 0; copy < weight; ++copy) {
                std::copy_n(&data.input[row * n_inputs], n_inputs, std::back_inserter(input));
                std::copy_n(&data.target[row * 3], 3, std::back_inserter(target));
            }
            if (weight == 0) data.input[row * n_inputs] = data.target[row * 3] = std::nanf("");
        }
        const Buffer on_device(engine, weights);
        const StepResults got =
            results_of_step(trainer, engine, data.input, data.target, {.row_weights = on_device.data<float>()});
        const StepResults want = results_of_step(trainer, engine, input, target, {});
        CHECK(got.loss == doctest::Approx(want.loss).epsilon(1e-4));
        CHECK(distance(got.gradients, want.gradients) < 2e-3);
        CHECK(std::all_of(got.input_gradient.end() - n_inputs, got.input_gradient.end(),
                          [](float value) { return value == 0; }));
    }
}
TEST_CASE_TEMPLATE_INVOKE(weighted, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(weighted);

TEST_CASE("a captured step follows the count that the device holds when it is replayed" * doctest::test_suite("gpu")) {
    for (const Config& config : {encoded(3, kRowsGrid), encoded(3, kRowsGrid, {"n_instances=3"})}) {
        const Engine engine = OnGpu::engine();
        const auto data = detail::reference::make_loss_case(spec_of(config), 5000, 1).value();
        const DeviceMatrix x(engine, data.input, config.n_input_dims());
        const DeviceMatrix target(engine, data.target, 3);
        Trainer replayed(Model(engine, config));
        Trainer plain(Model(engine, config));
        const GpuStream stream;
        Buffer count(engine, std::array{0});
        replayed.prepare({.passes = {.infer = false, .counted = true}, .stream = stream.get()});
        const Graph graph(stream.get(), [&] {
            replayed.step(x.view(), target.view(), {.stream = stream.get(), .row_count = count.data<std::int32_t>()});
        });
        for (const int rows : {4000, 0, 17, 5000}) {
            count.upload(std::array{rows}, {.stream = stream.get()});
            graph.launch(stream.get());
            if (rows == 0) continue;
            plain.step(x.rows(0, rows), target.rows(0, rows));
            CHECK(replayed.loss({stream.get()}) == doctest::Approx(plain.loss()).epsilon(1e-3));
        }
        CHECK(replayed.status({stream.get()}).steps == 3);
    }
}

}  // namespace
}  // namespace kiln::test
