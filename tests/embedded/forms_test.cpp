// The functions for a single thread, the standalone header, and what else a user's source can include.
#include "support/failure.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"
#include "support/random_config.hpp"
#include "support/random_graph.hpp"
#include "support/small_nerf.hpp"
#include "support/temp_dir.hpp"
#include "support/user_kernels.hpp"

#include <cmath>

namespace kiln::test {
namespace {

/// The first two have a graph, a skip, biases and a run of like layers among them, in 16 and 32 bits.
std::vector<Config> varied_configs(std::size_t count) {
    std::vector<Config> configs = {
        small_nerf(), small_config({"network.bias=true", "network.n_hidden_layers=5", "network.skip_connections=[4]",
                                    "network.activation=Softplus", "precision=fp32"})};
    for (std::uint32_t seed = 100; configs.size() < count; ++seed) {
        const RandomConfig random = random_config(seed);
        const Config config =
            seed % 4 == 0 ? Config::parse(random_graph(seed)) : Config::parse(random.json, random.options);
        if (detail::embedding_problem(spec_of(config)).empty()) configs.push_back(config);
    }
    return configs;
}

TEST_CASE_TEMPLATE_DEFINE("a single thread agrees with the reference, while others have left", On, alone) {
    const std::vector<Config> configs = varied_configs(On::kIsGpu ? 32 : full_run() ? 12 : 2);
    in_parallel(configs.size(), [&](std::size_t number) {
        const Path path = path_number(number).suited_to(configs[number]);
        INFO(path.name(), ": ", configs[number].json());
        check_in_kernel(On::engine(path.compute_capability), configs[number], On::kIsGpu ? 3001 : 60, number % 4 != 3,
                        {.is_alone = true});
    });
}
TEST_CASE_TEMPLATE_INVOKE(alone, OnEmulator);
KILN_ALSO_ON_GPU(alone);

/// The slopes, the features' gradient and a factor's gradient all lie in local memory, where only a GPU can mix them
/// up.
TEST_CASE("looped layers behind a product give the input gradient, in both forms" * doctest::test_suite("gpu")) {
    in_parallel(4, [](std::size_t number) {
        const Config config =
            Config::parse(R"({
            "n_input_dims": 5, "n_output_dims": 5,
            "encoding": {"otype": "Composite", "reduction": "Product", "nested": [
                {"otype": "OneBlob", "n_bins": 4, "n_dims_to_encode": 1},
                {"otype": "TriangleWave", "n_frequencies": 2, "n_dims_to_encode": 2},
                {"otype": "TriangleWave", "n_frequencies": 2}]},
            "network": {"n_neurons": 32, "activation": "Tanh"}})",
                          {.overrides = {number < 2 ? "network.n_hidden_layers=3" : "network.n_hidden_layers=9"}});
        CAPTURE(number);
        check_in_kernel(gpu_engine(), config, 3001, true, {.is_alone = number % 2 == 1});
    });
}

TEST_CASE("a header for one GPU gives the reference's results on another, in both forms" * doctest::test_suite("gpu")) {
    const std::vector<Config> configs = varied_configs(16);
    in_parallel(configs.size(), [&](std::size_t number) {
        const Config& config = configs[number];
        INFO(config.json());
        const Engine engine = gpu_engine();
        check_in_kernel(engine, config, 3001, true,
                        {number % 2 == 1, engine.header({"net", config}, number % 3 == 0 ? "sm_86" : "")});
    });
    const Engine engine = gpu_engine();
    const Model other(engine, small_config({"network.n_neurons=8"}));
    for (const bool is_alone : {false, true}) {
        const CallForm form{is_alone, engine.header({"net", small_config()})};
        CHECK(std::isnan(
            call_each_row(engine, small_config(), other.device_params(), std::vector(4, 0.5F), {}, form).output[0]));
    }
}

TEST_CASE("a model's parameters suit the code of every architecture") {
    for (const Config& config : varied_configs(20)) {
        const auto tag_on = [&](int compute_capability) {
            const std::string header =
                OnCpu::engine().header({"net", config}, fmt::format("sm_{}", compute_capability));
            return header.substr(header.find("kLayout = "), 28);
        };
        for (const int compute_capability : {75, 86, 90, 100, 120})
            CHECK(tag_on(Path{compute_capability}.suited_to(config).compute_capability) == tag_on(80));
    }
}

TEST_CASE("NVRTC takes two headers in one source, beside kiln's arithmetic") {
    constexpr std::string_view kBoth = R"(
#include "density.cuh"
#include "other.cuh"
#include <kiln/math.cuh>
extern "C" __global__ void both(kiln::TrainerParams first, kiln::Params second, float* x) {
    const kiln::vec<6> y = kiln::single_thread::other(second, kiln::load<4>(x));
    density_train(first, y, 2 * density(first, y));
})";
    const Engine engine(test_options());
    const CompileOptions options{
        .headers = {{"density.cuh", engine.header({"density", small_nerf(), {"density"}})},
                    {"other.cuh", engine.header({"other", small_config({"precision=fp32"})})}}};
    CHECK_NOTHROW(engine.warm(kBoth, "both", options, {.arch = "sm_75"}));
    check_failure(ErrorKind::argument, {"cannot name a model"}, [&] { (void)engine.header({"a b", small_nerf()}); });
    check_failure(ErrorKind::argument, {"no output named", "color"},
                  [] { NamedModel("net", small_nerf(), {"colour"}); });
}

TEST_CASE("a user's source has the integers of fixed width, and keeps its line numbers") {
    constexpr std::string_view kIntegers =
        R"(static_assert(sizeof(uint64_t) == 8 && sizeof(int16_t) == 2 && int8_t(-1) < 0 && uint32_t(-1) > 0);
#include <cstdint>
#include <stdint.h>
typedef unsigned int uint32_t;
extern "C" __global__ void widen(const std::uint8_t* from, int64_t* to) { *to = *from + MISSING; })";
    const Engine engine(test_options());
    CHECK_NOTHROW(engine.warm(kIntegers, "widen", {.defines = {"MISSING=1"}}, {.arch = "sm_80"}));
    const TempDir own;
    own.write("cstdint", "");
    own.write("stdint.h", "#define MISSING 2");
    CHECK_NOTHROW(engine.warm(kIntegers, "widen", {.include_dirs = {own.path()}}, {.arch = "sm_80"}));
    check_failure(ErrorKind::compile, {"kernel.cu(5)"},
                  [&] { engine.warm(kIntegers, "widen", {}, {.arch = "sm_80"}); });
}

TEST_CASE_TEMPLATE_DEFINE("vectors have arithmetic, and random numbers are uniform and unrelated", On, maths) {
    constexpr std::string_view kMaths = R"(
#include <kiln/math.cuh>
extern "C" __global__ void work(float* results, float* draws) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    kiln::Random random(row / 64, row % 64);
    store(kiln::vec<3>{random.uniform(), random.uniform(), random.below(3)}, draws, row);
    kiln::vec<2> a = {3, 4};
    const kiln::vec<2> unit = normalize(a);
    a -= 12 / a * 2 + -unit * kiln::vec<2>{5, 10};
    store(join(a, kiln::vec<1>{dot(a, a - 1)}), results);
})";
    constexpr int kRows = 4096;
    const Engine engine = On::engine();
    const DeviceMatrix results(engine, 1, 3);
    const DeviceMatrix draws(engine, kRows, 3);
    engine.compile(kMaths, "work").launch({.grid = kRows / 64, .block = 64}, results.view().data, draws.view().data);
    CHECK(distance(results.read(), std::vector<float>{-2, 6, 36}) < 1e-6);

    // Each of the 4 x 4 x 4 x 3 outcomes of a row's draws and of the row before should be as likely as any other.
    const std::vector<float> values = draws.read();
    std::vector<double> counts(192);
    for (std::size_t i = 3; i < values.size(); i += 3) {
        const auto quarter = [&](std::size_t at) { return static_cast<std::size_t>(4 * values[at]); };
        ++counts.at(static_cast<std::size_t>(values[i + 2]) * 64 + quarter(i) * 16 + quarter(i + 1) * 4 +
                    quarter(i - 3));
    }
    double chi_square = 0;
    for (const double count : counts) chi_square += std::pow(count - kRows / 192.0, 2) / (kRows / 192.0);
    CHECK(chi_square < 270);  // Four standard deviations above its mean.
}
TEST_CASE_TEMPLATE_INVOKE(maths, OnEmulator);
KILN_ALSO_ON_GPU(maths);

}  // namespace
}  // namespace kiln::test
