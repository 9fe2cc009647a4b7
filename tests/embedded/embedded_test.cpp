// Models as device functions in a user's kernel.
#include "support/failure.hpp"
#include "support/matrices.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"
#include "support/random_config.hpp"
#include "support/random_graph.hpp"
#include "support/small_nerf.hpp"
#include "support/user_kernels.hpp"

#include <cmath>

namespace kiln::test {
namespace {

namespace reference = detail::reference;

TEST_CASE_TEMPLATE_DEFINE("random configs agree with the reference inside a kernel", On, random) {
    const std::size_t wanted = On::kIsGpu ? 64 : full_run() ? 20 : 6;
    std::vector<std::pair<std::uint32_t, Config>> configs;
    for (std::uint32_t seed = 0; seed < 2 * wanted && configs.size() < wanted; ++seed) {
        const RandomConfig random = random_config(seed);
        const Config config = Config::parse(random.json, random.options);
        if (detail::embedding_problem(spec_of(config)).empty()) configs.emplace_back(seed, config);
    }
    REQUIRE(configs.size() == wanted);
    in_parallel(wanted, [&](std::size_t number) {
        const std::uint32_t seed = configs[number].first;
        const Config& config = configs[number].second;
        const Path path = path_number(seed).suited_to(config);
        INFO("seed ", seed, " on ", path.name(), ": ", config.json());
        check_in_kernel(On::engine(path.compute_capability, path.choices), config, On::kIsGpu ? 3001 : 150,
                        seed % 4 != 3);
    });
}
TEST_CASE_TEMPLATE_INVOKE(random, OnEmulator);
KILN_ALSO_ON_GPU(random);

TEST_CASE_TEMPLATE_DEFINE("graphs agree with the reference inside a kernel", On, graphs) {
    std::vector<Config> configs = {small_nerf(), small_nerf({.outputs = {"density"}})};
    for (std::uint32_t seed = 0; seed < (On::kIsGpu || full_run() ? 8 : 1); ++seed)
        configs.push_back(Config::parse(random_graph(seed)));
    in_parallel(configs.size(), [&](std::size_t number) {
        const Path path = path_number(number).suited_to(configs[number]);
        INFO(path.name(), ": ", configs[number].json());
        check_in_kernel(On::engine(path.compute_capability), configs[number], On::kIsGpu ? 3001 : 150, number != 1);
    });
}
TEST_CASE_TEMPLATE_INVOKE(graphs, OnEmulator);
KILN_ALSO_ON_GPU(graphs);

TEST_CASE_TEMPLATE_DEFINE("the widest network fits in a kernel, with a skip and biases", On, widest) {
    const Config config = small_config(
        {"network.n_neurons=256", "network.n_hidden_layers=4", "network.bias=true", "network.skip_connections=[3]"});
    check_in_kernel(On::engine(), config, On::kIsGpu ? 3001 : 40, On::kIsGpu);
}
TEST_CASE_TEMPLATE_INVOKE(widest, OnEmulator);
KILN_ALSO_ON_GPU(widest);

TEST_CASE_TEMPLATE_DEFINE("a kernel sees the latest weights through parameters taken before training", On, training) {
    const Engine engine = On::engine();
    const Config config = small_config(
        {R"(optimizer={"otype": "EMA", "decay": 0.8, "nested": {"otype": "Adam", "learning_rate": 0.03}})"});
    const auto data = reference::make_loss_case(spec_of(config), 100, 3).value();
    Model model(engine, config);
    const DeviceParams params = model.device_params({.max_level = 0.5F});
    model.set_params(data.params);
    const auto in_kernel = [&] { return call_each_row(engine, config, params, data.input).output; };
    const std::vector<float> before = in_kernel();

    Trainer trainer(model);
    const DeviceMatrix x(engine, data.input, 4);
    const DeviceMatrix target(engine, data.target, 6);
    for (int step = 0; step < 4; ++step) trainer.step(x.view(), target.view());
    CHECK(distance(in_kernel(), infer_rows(engine, model, data.input, {.max_level = 0.5F})) < 2e-3);
    CHECK(distance(in_kernel(), before) > 0.1);

    const Model other(engine, small_config({"network.n_neurons=8"}));
    CHECK(std::isnan(call_each_row(engine, config, other.device_params(), data.input).output.front()));
}
TEST_CASE_TEMPLATE_INVOKE(training, OnEmulator);
KILN_ALSO_ON_GPU(training);

/// Each lane feeds one model's outputs back into it, for a number of rounds of its own, then calls a second model.
constexpr std::string_view kChained = R"(
extern "C" __global__ void chain(kiln::Params inner, kiln::Params outer, const float* x, float* y) {
    const int row = threadIdx.y * blockDim.x + threadIdx.x;
#ifdef __CUDACC_RTC__
    __shared__ volatile int rounds_of[64];
#else
    static int rounds_of[64];
#endif
    rounds_of[63 - row] = (63 - row) % 3;
    __syncthreads();
    kiln::vec<4> point{x[4 * row], x[4 * row + 1], x[4 * row + 2], x[4 * row + 3]};
    for (int round = 0; __any_sync(0xFFFFFFFF, round < rounds_of[row]); ++round) {
        const bool active = round < rounds_of[row];
        const kiln::vec<4> moved = density(inner, point, active);
        if (active) point = moved;
    }
    const kiln::vec<6> result = colour(outer, point);
    for (int i = 0; i < 6; ++i) y[6 * row + i] = result[i];
})";

TEST_CASE_TEMPLATE_DEFINE("models of two precisions chain, in a loop that lanes leave at different times", On,
                          chained) {
    const Engine engine = On::engine();
    Model density(engine, small_config({"n_output_dims=4", "network.output_activation=Sigmoid", "precision=fp32"}));
    Model colour(engine, small_config());
    const auto data = reference::make_check_case(spec_of(density.config()), 64, 2);
    density.set_params(data.params);
    colour.set_params(reference::make_check_case(spec_of(colour.config()), 64, 3).params);

    std::vector<float> points = data.input;
    for (std::size_t round = 0; round < 2; ++round) {
        const std::vector<float> moved = infer_rows(engine, density, points);
        for (std::size_t i = 0; i < points.size(); ++i) points[i] = round < i / 4 % 3 ? moved[i] : points[i];
    }
    const DeviceMatrix x(engine, data.input, 4);
    const DeviceMatrix y(engine, 64, 6);
    engine.compile(kChained, "chain", {.models = {{"density", density}, {"colour", colour}}})
        .launch({.block = {16, 4}}, density.device_params(), colour.device_params(), x.view().data, y.view().data);
    CHECK(distance(y.read(), infer_rows(engine, colour, points)) < 2e-3);
}
TEST_CASE_TEMPLATE_INVOKE(chained, OnEmulator);
KILN_ALSO_ON_GPU(chained);

/// Each lane picks its model. One in five picks one of another config, and one in seven sits out with none at all.
constexpr std::string_view kPicksModel = R"(
extern "C" __global__ void pick(const kiln::Params* models, const float* x, float* y, float* dx) {
    const int row = threadIdx.x;
    const bool active = row % 7 != 0;
    const kiln::Params params = active ? models[row % 5 == 0 ? 3 : row % 3] : kiln::Params{};
    const kiln::vec<4> point = {x[4 * row], x[4 * row + 1], x[4 * row + 2], x[4 * row + 3]};
    kiln::vec<4> slopes;
    net_with_gradient(params, point, {1, 0, 0, 0, 0, 0}, slopes, active);
    const kiln::vec<6> result = net(params, point, active);
    for (int i = 0; i < 6; ++i) y[6 * row + i] = result[i];
    for (int i = 0; i < 4; ++i) dx[4 * row + i] = slopes[i];
})";

TEST_CASE_TEMPLATE_DEFINE("the lanes of a warp may name different models, and a block holds whole warps", On, lanes) {
    const Engine engine = On::engine();
    const Config config = small_config({"network.activation=Tanh"});
    const std::vector<float> input = reference::make_input(spec_of(config), 64, {1});
    const DeviceMatrix x(engine, input, 4);
    const DeviceMatrix y(engine, 64, 6);
    const DeviceMatrix dx(engine, 64, 4);
    std::vector<Model> models;
    std::vector<DeviceParams> params;
    std::vector<KernelResults> alone;
    for (std::uint32_t seed = 0; seed < 3; ++seed) {
        Model& model = models.emplace_back(engine, config);
        model.set_params(reference::make_params(spec_of(config), 64, {seed}));
        const float max_level = seed == 1 ? 0.5F : 1;
        params.push_back(model.device_params({.max_level = max_level}));
        model.infer_with_gradient(x.view(), y.view(), dx.view(), {.max_level = max_level});
        alone.push_back({y.read(), dx.read()});
    }
    params.push_back(models.emplace_back(engine, small_config({"network.n_neurons=8"})).device_params());
    const Buffer all_params(engine, params);

    const Kernel kernel = engine.compile(kPicksModel, "pick", {.models = {{"net", config}}});
    const auto launch = [&](int threads) {
        kernel.launch({.block = threads}, all_params.data(), x.view().data, y.view().data, dx.view().data);
    };
    launch(64);
    const KernelResults got{y.read(), dx.read()};
    for (std::size_t row = 0; row < 64; ++row) {
        CAPTURE(row);
        const auto check_row = [&](std::span<const float> values, std::span<const float> want, std::size_t width) {
            const auto own = values.subspan(row * width, width);
            if (row % 7 == 0) {
                CHECK(std::ranges::count(own, 0.0F) == width);
            } else if (row % 5 == 0) {
                CHECK(std::ranges::all_of(own, [](float value) { return std::isnan(value); }));
            } else {
                CHECK(distance(own, want.subspan(row * width, width)) < 1e-2);
            }
        };
        check_row(got.output, alone[row % 3].output, 6);
        check_row(got.input_gradient, alone[row % 3].input_gradient, 4);
    }
    check_failure(ErrorKind::argument, {"whole warps", "48 x 1 x 1"}, [&] { launch(48); });
}
TEST_CASE_TEMPLATE_INVOKE(lanes, OnEmulator);
KILN_ALSO_ON_GPU(lanes);

TEST_CASE_TEMPLATE_DEFINE("a row's gradient in a kernel follows the row and the network", On, scales) {
    const Engine engine = On::engine();
    const Config config =
        small_config({"network.activation=Sine", "network.frequency=30", "network.n_hidden_layers=1"});
    auto data = reference::make_gradient_case(spec_of(config), 64, 5);
    // The last layer magnifies gradients a million times.
    const detail::Layer& last = spec_of(config).layers.back();
    for (int i = 0; i < last.outputs * last.inputs; ++i) data.params[last.param_offset + i] *= 0x1p15F;
    const auto size_of = [](std::size_t row) { return row % 2 == 0 ? 1 : 0x1p-40F; };
    for (std::size_t i = 0; i < data.output_gradient.size(); ++i) data.output_gradient[i] *= size_of(i / 6);
    Model model(engine, config);
    model.set_params(data.params);
    std::vector<float> got =
        call_each_row(engine, config, model.device_params(), data.input, data.output_gradient).input_gradient;
    for (std::size_t i = 0; i < got.size(); ++i) got[i] /= size_of(i / 4) * 0x1p15F;
    CHECK(relative_error(got, data.expected.input) <= data.tolerance);
}
TEST_CASE_TEMPLATE_INVOKE(scales, OnEmulator);
KILN_ALSO_ON_GPU(scales);

TEST_CASE("names that are no identifiers, and models too wide, are refused before any compile") {
    const Engine engine = OnEmulator::engine();
    const auto compile = [&](const CompileOptions& options) { (void)engine.compile("", "none", options); };
    const Config config = small_config();
    const Config wide = small_config({"network.n_neurons=257"});
    for (const char* name : {"", "1st", "a b", "a(){} int b"}) {
        check_failure(ErrorKind::argument, {"cannot name a model"}, [&] { compile({.models = {{name, config}}}); });
    }
    check_failure(ErrorKind::argument, {"two models", "net"}, [&] {
        compile({.models = {{"net", config}, {"net", config}}});
    });
    check_failure(ErrorKind::argument, {"macro's name"}, [&] { compile({.defines = {"A\nB=1"}}); });
    check_failure(ErrorKind::argument, {"257 wide", "256"}, [&] { compile({.models = {{"net", wide}}}); });
    check_failure(ErrorKind::argument, {"257 wide"}, [&] { (void)Model(engine, wide).device_params(); });
    check_failure(ErrorKind::argument, {"needs a GPU"}, [&] { (void)Model(OnCpu::engine(), config).device_params(); });
}

}  // namespace
}  // namespace kiln::test
