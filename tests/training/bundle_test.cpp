// The peer's vectors, training and users' kernels, on a GPU that has only portable PTX to go by.
#include "support/bundles.hpp"
#include "support/engines.hpp"
#include "support/matrices.hpp"
#include "support/parallel.hpp"
#include "support/small_nerf.hpp"
#include "support/training_vectors.hpp"

#include <random>

namespace kiln::test {
namespace {

TEST_CASE("every vector passes from a bundle of PTX" * doctest::test_suite("gpu")) {
    gpu_engine();  // Without a GPU, this skips the run.
    const std::vector<std::string> forward = forward_vector_names();
    in_parallel(forward.size(), [&](std::size_t number) {
        INFO(forward[number]);
        const ForwardVector vector = load_forward_vector(forward[number]);
        check_forward_vector(ptx_engine(vector.config), vector);
    });
    const std::vector<std::string> gradients = gradient_vector_names();
    in_parallel(gradients.size(), [&](std::size_t number) {
        INFO(gradients[number]);
        const Config config = load_forward_vector(gradients[number]).config;
        check_gradient_vector(ptx_engine(config, {.infer = false, .backward = true}), gradients[number]);
    });
    for (const std::string& name : loss_vector_names()) {
        INFO(name);
        check_loss_vector(ptx_engine(loss_vector_config(name), {.infer = false, .train = true}), name);
    }
}

TEST_CASE("a graph trains from a bundle of PTX, and a kernel calls it" * doctest::test_suite("gpu")) {
    gpu_engine();
    constexpr std::string_view kSource =
        R"(extern "C" __global__ void call(kiln::Params params, const float* x, float* y) {
        const int row = blockIdx.x * blockDim.x + threadIdx.x;
        kiln::vec<6> input;
        for (int i = 0; i < 6; ++i) input[i] = x[6 * row + i];
        const kiln::vec<4> output = field(params, input);
        for (int i = 0; i < 4; ++i) y[4 * row + i] = output[i];
    })";
    const CompileOptions options{.models = {{"field", small_nerf()}}};
    Bundle bundle;
    const TargetOptions target{.arch = "compute_80", .passes = {.train = true}, .bundle = &bundle};
    const Engine builder(test_options());
    builder.warm(small_nerf(), target);
    builder.warm(kSource, "call", options, target);
    const Engine engine = shipped_engine(bundle.save_to_memory());

    constexpr int kRows = 1 << 14;
    std::mt19937 random;
    std::vector<float> inputs(kRows * std::size_t{6});
    for (float& value : inputs) value = std::uniform_real_distribution<float>()(random);
    std::vector<float> targets;
    for (std::size_t row = 0; row < kRows; ++row) {
        for (const std::size_t column : {0, 1, 4, 2}) targets.push_back(0.2F + 0.6F * inputs[6 * row + column]);
    }
    const Buffer x(engine, inputs);
    const Buffer t(engine, targets);
    Trainer trainer{Model(engine, small_nerf())};
    for (int step = 0; step < 300; ++step) trainer.step({x.data<float>(), kRows, 6}, {t.data<float>(), kRows, 4});
    CHECK(trainer.status().skipped_steps == 0);

    const Model model = Model::load(engine, trainer.save_to_memory());
    const std::vector<float> inferred = infer_rows(engine, model, inputs);
    CHECK(relative_error(inferred, std::vector<double>(targets.begin(), targets.end())) < 0.05);

    engine.compile(kSource, "call", options)
        .launch({.grid = kRows / 128, .block = 128}, model.device_params(), x.data<const float>(), t.data<float>());
    t.download(targets);
    CHECK(relative_error(targets, std::vector<double>(inferred.begin(), inferred.end())) < 2e-3);
}

}  // namespace
}  // namespace kiln::test
