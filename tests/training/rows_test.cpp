// Every row gets its own result, whatever its neighbours hold and however much the network magnifies.
#include "support/matrices.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"

#include <cmath>
#include <limits>

namespace kiln::test {
namespace {

namespace reference = detail::reference;
using detail::PlanKind;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// Between them, every way that weight gradients and table gradients are summed.
const std::vector<Path> summing_paths = {{90},
                                         {75, {.scatter_in_shared = false}},
                                         {90, {.global_tape = true, .sort_updates = true}},
                                         {86, {.at_least = PlanKind::layered}}};

template <class On>
void on_each_path(const std::function<void(const Engine&)>& test) {
    in_parallel(std::is_same_v<On, OnCpu> ? 1 : summing_paths.size(), [&](std::size_t number) {
        const Path& path = summing_paths[number];
        INFO(path.name());
        test(On::engine(path.compute_capability, path.choices));
    });
}

struct Backward {
    std::vector<float> params;
    std::vector<float> input;
};

Backward run_backward(const Engine& engine, const Config& config, const reference::GradientCase& data) {
    Model model(engine, config);
    model.set_params(data.params);
    const DeviceMatrix x(engine, data.input, config.n_input_dims());
    const DeviceMatrix dy(engine, data.output_gradient, config.n_output_dims());
    const DeviceMatrix dx(engine, x.view().rows, config.n_input_dims());
    model.backward(x.view(), dy.view(), {.input_gradient = dx.view()});
    return {model.gradients(), dx.read()};
}

reference::ExactGradients exact_backward(const Config& config, const reference::GradientCase& data) {
    const std::size_t rows = data.input.size() / config.n_input_dims();
    return reference::backward_exactly(spec_of(config), data.params,
                                       {.input = {data.input.data(), rows, config.n_input_dims()},
                                        .signal = {data.output_gradient.data(), rows, config.n_output_dims()}});
}

void check_blocks(const Config& config, std::span<const float> got, std::span<const double> want, double tolerance) {
    for (const reference::PartError& part : reference::param_errors(spec_of(config), got, want))
        CHECK_MESSAGE(part.error <= tolerance, part.part, ": ", part.worst_block);
}

bool is_nan(float value) {
    return std::isnan(value);
}

TEST_CASE_TEMPLATE_DEFINE("a NaN in any input makes the row's outputs NaN", On, nan_outputs) {
    const std::pair<int, std::vector<std::string>> cases[] = {
        {90, {}},
        {75, {}},
        {75, {"network.bias=true", "network.output_activation=ReLU", "encoding.nested.0.interpolation=Nearest"}},
        {86, {"precision=fp32", "network.output_activation=ReLU"}},
        {80, {"precision=bf16", "network.activation=Softplus"}}};
    in_parallel(std::size(cases), [&](std::size_t number) {
        CAPTURE(number);
        const Engine engine = On::engine(cases[number].first);
        const Model model(engine, small_config(cases[number].second));
        std::vector<float> input(20, 0.3F);
        for (std::size_t row = 0; row < 4; ++row) input[4 * row + row] = kNan;
        const std::vector<float> got = infer_rows(engine, model, input);
        CHECK(std::all_of(got.begin(), got.begin() + 24, is_nan));
        CHECK(std::none_of(got.begin() + 24, got.end(), is_nan));
    });
}
TEST_CASE_TEMPLATE_INVOKE(nan_outputs, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(nan_outputs);

TEST_CASE_TEMPLATE_DEFINE("a NaN input gives its row a NaN gradient", On, nan_gradient) {
    const Engine engine = On::engine();
    const Config config = small_config({R"(encoding={"otype": "Identity"})"});
    auto data = reference::make_gradient_case(spec_of(config), 2, 1);
    std::ranges::fill(data.output_gradient, 1.0F);
    data.input[0] = kNan;
    const std::vector<float> got = run_backward(engine, config, data).input;
    CHECK(std::all_of(got.begin(), got.begin() + 4, is_nan));
    CHECK(std::none_of(got.begin() + 4, got.end(), is_nan));
}
TEST_CASE_TEMPLATE_INVOKE(nan_gradient, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(nan_gradient);

/// Every third row, and the last, which the rows past the end repeat.
bool is_silenced(std::size_t row, std::size_t rows) {
    return row % 3 == 1 || row + 1 == rows;
}

void silence(std::span<float> signal, std::size_t rows) {
    for (std::size_t i = 0; i < signal.size(); ++i)
        signal[i] *= is_silenced(i / (signal.size() / rows), rows) ? 0.0F : 1.0F;
}

void spoil(std::span<float> input, std::size_t rows) {
    constexpr float kSpoiled[] = {kNan, std::numeric_limits<float>::infinity(), kNan, -3e38F};
    for (std::size_t i = 0; i < input.size(); ++i) {
        if (is_silenced(i / 4, rows)) input[i] = kSpoiled[i / 4 % 4];
    }
}

const std::string product_of_grids = R"(encoding={"otype": "Composite", "reduction": "Product", "nested": [
    {"otype": "HashGrid", "n_dims_to_encode": 2, "n_levels": 4, "log2_hashmap_size": 8, "base_resolution": 5},
    {"otype": "DenseGrid", "n_levels": 4, "base_resolution": 3, "per_level_scale": 1.5}]})";

TEST_CASE_TEMPLATE_DEFINE("a row with no output gradient adds nothing, whatever its input", On, silent) {
    constexpr std::size_t kRows = 75;
    const auto test = [](const Engine& engine, const Config& config) {
        auto data = reference::make_gradient_case(spec_of(config), kRows, 2);
        silence(data.output_gradient, kRows);
        const reference::ExactGradients want = exact_backward(config, data);
        spoil(data.input, kRows);
        const Backward got = run_backward(engine, config, data);
        check_blocks(config, got.params, want.params, data.tolerance);
        CHECK(relative_error(got.input, want.input) <= data.tolerance);
    };
    on_each_path<On>([&](const Engine& engine) { test(engine, small_config(extras)); });
    test(On::engine(), small_config());
    test(On::engine(), small_config({product_of_grids}));
    test(On::engine(), Config::parse(small_config().json(), {.parts = Parts::encoding}));
}
TEST_CASE_TEMPLATE_INVOKE(silent, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(silent);

TEST_CASE_TEMPLATE_DEFINE("nor does it add anything in a second-order pass", On, silent_twice) {
    constexpr std::size_t kRows = 75;
    const Engine engine = On::engine();
    const Config config = small_config(extras);
    auto data = reference::make_second_case(spec_of(config), kRows, 2);
    silence(data.output_gradient, kRows);
    const auto want = reference::backward_backward_exactly(spec_of(config), data.params,
                                                           {.input = {data.input.data(), kRows, 4},
                                                            .output_gradient = {data.output_gradient.data(), kRows, 6},
                                                            .direction = {data.direction.data(), kRows, 4}});
    // Row 1 stays sound, and must still get its tangent.
    const std::vector<float> sound = data.input;
    spoil(data.input, kRows);
    std::copy_n(sound.begin() + 4, 4, data.input.begin() + 4);

    Model model(engine, config);
    model.set_params(data.params);
    const DeviceMatrix x(engine, data.input, 4);
    const DeviceMatrix dy(engine, data.output_gradient, 6);
    const DeviceMatrix direction(engine, data.direction, 4);
    const DeviceMatrix tangent(engine, kRows, 6);
    for (const View& output_tangent : {View(), tangent.view()}) {
        model.backward_backward(x.view(), dy.view(), direction.view(), {.output_tangent = output_tangent});
        check_blocks(config, model.gradients(), want.params, data.tolerance);
    }
    const std::vector<float> got = tangent.read();
    CHECK(relative_error(std::span(got).subspan(6, 6), std::span(want.output_tangent).subspan(6, 6)) <= data.tolerance);
    CHECK(std::ranges::all_of(std::span(got).subspan(24, 6), is_nan));
}
TEST_CASE_TEMPLATE_INVOKE(silent_twice, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(silent_twice);

TEST_CASE_TEMPLATE_DEFINE("a faint row keeps its input and table gradients beside a strong one", On, faint) {
    constexpr std::size_t kRows = 96;
    constexpr float kFaint = 0x1p-36F;
    const auto test = [](const Engine& engine, const Config& config) {
        auto data = reference::make_gradient_case(spec_of(config), kRows, 3);
        // The odd rows are faint, and keep to a half of the grid of their own.
        for (std::size_t row = 0; row < kRows; ++row)
            data.input[4 * row + 1] = 0.15F * data.input[4 * row + 1] + (row % 2 == 0 ? 0.05F : 0.65F);
        for (std::size_t i = 0; i < data.output_gradient.size(); ++i)
            data.output_gradient[i] *= i / 6 % 2 == 0 ? 1 : kFaint;
        const reference::ExactGradients want = exact_backward(config, data);
        const Backward got = run_backward(engine, config, data);
        check_blocks(config, got.params, want.params, data.tolerance);

        const auto check_faint = [&](std::span<const float> values, std::span<const double> exact) {
            std::vector<float> faint;
            std::vector<double> faint_exact;
            for (std::size_t i = 0; i < values.size(); ++i) {
                if (exact[i] == 0 || std::abs(exact[i]) > 1e3 * kFaint) continue;
                faint.push_back(values[i]);
                faint_exact.push_back(exact[i]);
            }
            REQUIRE(faint.size() > 50);
            CHECK(relative_error(faint, faint_exact) <= data.tolerance);
        };
        const auto tables = static_cast<std::size_t>(n_network_params(spec_of(config)));
        check_faint(got.input, want.input);
        check_faint(std::span(got.params).subspan(tables), std::span(want.params).subspan(tables));
    };
    on_each_path<On>([&](const Engine& engine) { test(engine, small_config(extras)); });
    test(On::engine(), small_config({"network.activation=Tanh"}));
}
TEST_CASE_TEMPLATE_INVOKE(faint, OnEmulator);
KILN_ALSO_ON_GPU(faint);

TEST_CASE_TEMPLATE_DEFINE("gradients come back through layers that magnify or shrink them", On, gains) {
    // ReLU lets a power of two move between layers, so the function stays the same and only the gradients inside
    // change.
    const Config config = small_config({"network.n_hidden_layers=4", "network.skip_connections=[4]"});
    const detail::Spec& spec = spec_of(config);
    on_each_path<On>([&](const Engine& engine) {
        for (const float factor : {0x1p8F, 0x1p-4F}) {
            CAPTURE(factor);
            auto data = reference::make_gradient_case(spec, 64, 4);
            for (const detail::Layer& layer : spec.layers) {
                const float own = &layer == &spec.layers.back()    ? 0x1p12F
                                  : &layer == &spec.layers.front() ? 1 / factor
                                  : &layer == &spec.layers[2]      ? factor
                                                                   : 1;
                for (int i = 0; i < layer.outputs * layer.inputs; ++i) data.params[layer.param_offset + i] *= own;
            }
            const reference::ExactGradients want = exact_backward(config, data);
            const Backward got = run_backward(engine, config, data);
            check_blocks(config, got.params, want.params, data.tolerance);
            CHECK(relative_error(got.input, want.input) <= data.tolerance);
        }
    });

    // Each of these layers shrinks a gradient about tenfold.
    const Config deep = small_config({"network.n_hidden_layers=12", "network.activation=Sigmoid"});
    const Engine engine = On::engine();
    auto data = reference::make_gradient_case(spec_of(deep), 64, 4);
    const std::vector<float> initial = Model(OnCpu::engine(), deep).params();
    for (std::int64_t i = 0; i < n_matrix_params(spec_of(deep)); ++i)
        data.params[i] = reference::exact_in_model(spec_of(deep), initial[i] / 2);
    check_blocks(deep, run_backward(engine, deep, data).params, exact_backward(deep, data).params, data.tolerance);
}
TEST_CASE_TEMPLATE_INVOKE(gains, OnEmulator);
KILN_ALSO_ON_GPU(gains);

TEST_CASE_TEMPLATE_DEFINE("a SIREN at a high learning rate skips no step", On, siren) {
    const Engine engine = On::engine();
    const Config config = Config::parse(
        R"({"encoding": {"otype": "Identity"}, "loss": {"otype": "L2"}, "optimizer": {"learning_rate": 1e-2},
            "network": {"n_hidden_layers": 5, "activation": "Sine", "frequency": 30, "bias": true}})",
        {.n_input_dims = 2,
         .n_output_dims = 2,
         .overrides = {On::kIsGpu ? "network.n_neurons=256" : "network.n_neurons=64"}});
    const DeviceMatrix x(engine, reference::make_input(spec_of(config), On::kIsGpu ? 4096 : 32, {1}), 2);
    Trainer trainer(Model(engine, config));
    for (int step = 0; step < 60; ++step) trainer.step(x.view(), x.view());
    CHECK(trainer.status().skipped_steps == 0);
}
TEST_CASE_TEMPLATE_INVOKE(siren, OnEmulator);
KILN_ALSO_ON_GPU(siren);

TEST_CASE_TEMPLATE_DEFINE("a model's range is that of its precision, on every device", On, precision_range) {
    const auto outputs = [](int compute_capability, const char* precision) {
        const Engine engine = On::engine(compute_capability);
        Model model(engine, Config::parse(R"({"encoding": {"otype": "Identity"}, "network": {"n_neurons": [1]}})",
                                          {.n_input_dims = 1, .n_output_dims = 1, .overrides = {precision}}));
        for (const int layer : {0, 1}) model.set_layer(layer, {.outputs = 1, .inputs = 1, .weights = {1024}});
        return infer_rows(engine, model, std::vector{32.0F, 128.0F, 0x1p-26F});
    };
    // sm_86 sums its hidden layers in fp16.
    for (const int compute_capability : {90, 86}) {
        const std::vector<float> got = outputs(compute_capability, "precision=fp16");
        CHECK(got[0] == 0x1p25F);
        CHECK_FALSE(std::isfinite(got[1]));
        CHECK(got[2] == 0);
    }
    CHECK(outputs(90, "precision=bf16") == std::vector{0x1p25F, 0x1p27F, 0x1p-6F});
}
TEST_CASE_TEMPLATE_INVOKE(precision_range, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(precision_range);

}  // namespace
}  // namespace kiln::test
