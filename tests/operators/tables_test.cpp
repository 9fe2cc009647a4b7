// Embeddings, planes, permutohedral lattices, random Fourier features, grids of any dimension, and level weights.
#include "operators/checks.hpp"
#include "support/failure.hpp"
#include "support/temp_dir.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

namespace kiln::test {
namespace {

constexpr const char* kSmallLevels =
    R"("n_levels": 3, "base_resolution": 4, "per_level_scale": 1.6, "log2_hashmap_size": 9)";

std::string levels_of(std::string_view otype, std::string_view keys = "") {
    return fmt::format(R"({{"otype": "{}", {}{}{}}})", otype, kSmallLevels, keys.empty() ? "" : ", ", keys);
}

/// Each of the new nodes, side by side.
Config every_table(std::vector<std::string> overrides = {}) {
    return graph_of(fmt::format(R"({{"name": "planes", "otype": "Planes", "input": "x", "reduction": "Product", {0}}},
                       {{"name": "lattice", "otype": "Permutohedral", "input": "d", {0}}},
                       {{"name": "codes", "otype": "Embedding", "input": "i", "n_entries": 11, "n_output_dims": 6}},
                       {{"name": "waves", "otype": "RandomFourier", "input": "d[:2]", "n_frequencies": 3}},
                       {{"name": "y", "otype": "MLP", "input": ["planes", "lattice", "codes", "waves"], "n_output_dims": 3,
                         "n_neurons": 16, "n_hidden_layers": 1, "activation": "Tanh"}})",
                                kSmallLevels),
                    R"("y")", std::move(overrides));
}

TEST_CASE_TEMPLATE_DEFINE("every kind of table agrees with the reference in every pass", On, table_passes) {
    const detail::PlanChoices sorted = {
        .gather = true, .scatter_in_shared = false, .sort_updates = true, .bin_rows = true, .mark_gradients = true};
    const detail::PlanChoices in_parts = {.gather = true, .level_bytes = 1200};
    const auto codes = [](int entries, int width) {
        return fmt::format(R"({{"otype": "Embedding", "n_entries": {}, "n_output_dims": {}}})", entries, width);
    };
    std::vector<CheckedCase> cases = {
        {every_table(), {}, true},
        {every_table({"precision=fp32", "deterministic=true"}), {86}},
        {every_table({"precision=bf16"}), {80, sorted}},
        {encoded(3, levels_of("Planes", R"("reduction": "Product", "n_features_per_level": 16)")), {90, sorted}},
        {encoded(4, levels_of("Planes", R"("reduction": "Sum", "type": "Dense")")), {75}},
        {encoded(4, levels_of("Planes", R"("n_features_per_level": 32)"), {"deterministic=true"}), {90, in_parts}},
        {encoded(3, levels_of("Permutohedral")), {90, sorted}},
        {encoded(2, levels_of("Permutohedral", R"("n_features_per_level": 4)")), {86, in_parts}},
        {encoded(8, levels_of("Permutohedral", R"("hash": "ReversedPrime")")), {90, sorted}},
        {encoded(1, codes(5000, 24)), {90, sorted}},
        {encoded(1, codes(3, 301), {"precision=fp32"}), {90}},
        {encoded(5, R"({"otype": "RandomFourier", "n_frequencies": 200})", {"precision=fp32"}), {120}},
        {encoded(1, levels_of("HashGrid")), {90, sorted}},
        {encoded(5, levels_of("HashGrid", R"("interpolation": "Smoothstep")")), {90, {.scatter_in_shared = false}}},
        {encoded(6, levels_of("HashGrid", R"("stochastic_interpolation": true)")), {86}},
        {encoded(7, levels_of("DenseGrid"), {"encoding.log2_hashmap_size=null", "encoding.n_levels=1"}), {90}},
        {encoded(7, levels_of("HashGrid", R"("n_features_per_level": 8)")), {90, in_parts}}};
    check_cases<On>(std::move(cases));
}
TEST_CASE_TEMPLATE_INVOKE(table_passes, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(table_passes);

Config alone(int n_inputs, const std::string& encoding) {
    return Config::parse(fmt::format(R"({{"encoding": {}, "precision": "fp32"}})", encoding),
                         {.n_input_dims = n_inputs, .parts = Parts::encoding});
}

TEST_CASE_TEMPLATE_DEFINE("an embedding gives the row that it is asked for, or NaN and no gradient", On, embedding) {
    const Engine engine = On::engine();
    Model model(engine, alone(1, R"({"otype": "Embedding", "n_entries": 5, "n_output_dims": 6})"));
    std::vector<float> table(30);
    std::iota(table.begin(), table.end(), 0.0F);
    model.set_block("encoding.entries0", table);

    const std::vector<float> indices = {4, 0, 5, -1, 2.5F, std::nanf(""), 1e30F, 4};
    const std::vector<float> rows = infer_rows(engine, model, indices, {.max_level = -1});
    for (std::size_t i = 0; i < rows.size(); ++i) {
        const float index = indices[i / 6];
        CHECK((index == 0 || index == 4 ? rows[i] == 6 * index + static_cast<float>(i % 6) : std::isnan(rows[i])));
    }
    model.backward(DeviceMatrix(engine, indices, 1).view(), DeviceMatrix(engine, std::vector<float>(48, 1), 6).view());
    std::vector<float> want(30);
    std::fill_n(want.begin(), 6, 1.0F);
    std::fill_n(want.begin() + 24, 6, 2.0F);
    CHECK(distance(model.gradients(), want) < 1e-6);
}
TEST_CASE_TEMPLATE_INVOKE(embedding, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(embedding);

TEST_CASE("an index that 16 bits could round, or a range could move, is refused") {
    const Engine cpu = OnCpu::engine();
    const std::string codes = R"({"otype": "Embedding", "n_entries": 300, "n_output_dims": 2})";
    const Model model(cpu, alone(1, codes));
    const DeviceMatrix y(cpu, 1, 2);
    model.infer(DeviceMatrix(cpu, std::array{299.0F}, 1, {DType::fp16}).view(), y.view());
    check_failure(ErrorKind::argument, {"up to 299", "bf16"},
                  [&] { model.infer(DeviceMatrix(cpu, std::array{1.0F}, 1, {DType::bf16}).view(), y.view()); });
    check_failure(ErrorKind::config, {"an index"}, [&] { encoded(1, codes, {"input_range=[[0, 299]]"}); });
    check_failure(ErrorKind::config, {"1 input"}, [&] { encoded(2, codes); });
    check_failure(ErrorKind::config, {"3 or 4 inputs"}, [] { encoded(2, levels_of("Planes")); });
    check_failure(ErrorKind::config, {"2 to 8 inputs"}, [] { encoded(9, levels_of("Permutohedral")); });
    check_failure(ErrorKind::config, {"1 to 7 inputs"}, [] { encoded(8, levels_of("HashGrid")); });
}

TEST_CASE("a permutohedral level is continuous, and blends D + 1 entries with weights that add up to 1") {
    const Engine cpu = OnCpu::engine();
    for (int dims = 2; dims <= 8; ++dims) {
        CAPTURE(dims);
        const Config config = alone(
            dims, R"({"otype": "Permutohedral", "n_levels": 1, "n_features_per_level": 1, "log2_hashmap_size": 16})");
        Model model(cpu, config);
        const auto data = detail::reference::make_check_case(spec_of(config), 2, 1);
        model.set_params(data.params);
        model.backward(DeviceMatrix(cpu, std::span(data.input).first(dims), dims).view(),
                       DeviceMatrix(cpu, std::array{1.0F}, 1).view());
        const std::vector<float> weights = model.gradients();
        CHECK(std::ranges::count_if(weights, [](float weight) { return weight > 0; }) == dims + 1);
        CHECK(std::accumulate(weights.begin(), weights.end(), 0.0) == doctest::Approx(1));

        // A line through many cells. Entries lie within 2 of each other, and a step moves each fraction by under 0.01.
        constexpr int kSteps = 4000;
        std::vector<float> line;
        for (int i = 0; i < kSteps * dims; ++i)
            line.push_back(std::lerp(data.input[i % dims], data.input[dims + i % dims],
                                     static_cast<float>(i - i % dims) / static_cast<float>(kSteps * dims)));
        const std::vector<float> values = infer_rows(cpu, model, line);
        float largest_jump = 0;
        for (int i = 1; i < kSteps; ++i) largest_jump = std::max(largest_jump, std::abs(values[i] - values[i - 1]));
        CHECK(largest_jump < 0.02F * static_cast<float>(dims));
        CHECK(std::ranges::max(values) - std::ranges::min(values) > 0.5F);
    }
}

TEST_CASE("a random projection is Gaussian, follows the seed, is never trained, and is kept in a checkpoint") {
    const Engine cpu = OnCpu::engine();
    const Config config = encoded(2, R"({"otype": "RandomFourier", "n_frequencies": 2000, "scale": 3})",
                                  {R"(optimizer={"otype": "SGD", "l2_reg": 1})"});
    const Model model(cpu, config, {.seed = 5});
    const std::vector<float> projection = model.block("encoding.projection0");
    const auto moment = [&](int power) {
        double sum = 0;
        for (const float value : projection) sum += std::pow(value / 3, power);
        return sum / static_cast<double>(projection.size());
    };
    CHECK(std::abs(moment(1)) < 0.05);
    CHECK(std::abs(moment(2) - 1) < 0.07);
    CHECK(std::abs(moment(4) - 3) < 0.5);
    CHECK(Model(cpu, config, {.seed = 6}).block("encoding.projection0") != projection);

    const std::array row = {0.3F, 0.7F};
    const std::vector<float> before = model.block("network.weights0");
    Trainer(model).step(DeviceMatrix(cpu, row, 2).view(), DeviceMatrix(cpu, std::array{1.0F, 2.0F, 3.0F}, 3).view());
    CHECK(model.block("network.weights0") != before);
    const TempDir folder;
    model.save(folder.path() / "model.kiln");
    CHECK(Model::load(cpu, folder.path() / "model.kiln").block("encoding.projection0") == projection);

    Model waves(cpu, alone(2, R"({"otype": "RandomFourier", "n_frequencies": 1})"));
    waves.set_block("encoding.projection0", std::array{2.0F, -5.0F});
    const float angle = 2 * std::numbers::pi_v<float> * (2 * row[0] - 5 * row[1]);
    CHECK(distance(infer_rows(cpu, waves, row), std::array{std::sin(angle), std::cos(angle)}) < 1e-5);
}

TEST_CASE("planes under a product learn from their first values") {
    const Engine cpu = OnCpu::engine();
    for (const int dims : {3, 4}) {
        const Config config =
            encoded(dims, levels_of("Planes", R"("reduction": "Product")"), {"optimizer.learning_rate=0.03"});
        const std::vector<float> input = detail::reference::make_input(spec_of(config), 256, {1});
        std::vector<float> target;
        for (std::size_t row = 0; row < input.size(); row += dims)
            target.insert(target.end(), 3, std::sin(5 * input[row]) * std::cos(4 * input[row + dims - 1]));
        Trainer trainer(Model(cpu, config));
        for (int step = 0; step < 100; ++step)
            trainer.step(DeviceMatrix(cpu, input, dims).view(), DeviceMatrix(cpu, target, 3).view());
        CHECK(trainer.loss() < 0.01);  // The targets' variance is 0.27.
    }
}

/// A weighted level is one whose entries are so much larger, and whose gradients therefore are too.
TEST_CASE_TEMPLATE_DEFINE("level weights scale each level, with no other kernel", On, level_weights) {
    std::vector<Path> paths = {{}};
    if (On::kIsGpu || full_run())
        paths.push_back({80, {.gather = true, .scatter_in_shared = false, .sort_updates = true}});
    for (const Path& path : paths) {
        const Engine engine = On::engine(path.compute_capability, path.choices);
        const Config config = every_table();
        REQUIRE(config.n_level_weights() == 6);
        const std::vector<float> weights = {1, 0.5F, 0, 0.25F, 2, 0};
        std::vector<float> factors(config.n_params(), 1);
        for (std::size_t i = 0; i < weights.size(); ++i) {
            const ParamBlock block = config.block(fmt::format("{}.level{}", i < 3 ? "planes" : "lattice", i % 3));
            std::fill_n(factors.begin() + block.offset, block.rows * block.cols, weights[i]);
        }
        const auto times_factors = [&](std::vector<float> values) {
            std::ranges::transform(values, factors, values.begin(), std::multiplies<>());
            return values;
        };

        const auto data = detail::reference::make_gradient_case(spec_of(config), 300, 1);
        Model model(engine, config);
        const DeviceMatrix x(engine, data.input, 7);
        const DeviceMatrix dy(engine, data.output_gradient, 3);
        const auto results = [&](std::span<const float> level_weights) {
            const DeviceMatrix dx(engine, 300, 7);
            model.backward(x.view(), dy.view(), {.input_gradient = dx.view(), .level_weights = level_weights});
            return std::array{infer_rows(engine, model, data.input, {.level_weights = level_weights}), dx.read(),
                              model.gradients()};
        };
        model.set_params(times_factors(data.params));
        auto want = results({});
        want[2] = times_factors(want[2]);
        model.set_params(data.params);
        const Buffer on_device(engine, weights);
        const auto got = results({on_device.data<float>(), weights.size()});
        for (std::size_t i = 0; i < got.size(); ++i) CHECK(distance(got[i], want[i]) < 2e-3);
        CHECK(distance(results({})[0], want[0]) > 0.1);
        check_failure(ErrorKind::argument, {"6 levels", "5 level weights"}, [&] {
            results({on_device.data<float>(), 5});
        });
    }
}
TEST_CASE_TEMPLATE_INVOKE(level_weights, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(level_weights);

}  // namespace
}  // namespace kiln::test
