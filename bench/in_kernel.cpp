// Times gradients that come from a user's kernel against `backward`, and both forms of a device function against
// `infer`. Usage: bench_in_kernel WORKLOADS NAME...
#include "timing.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cstdio>
#include <fstream>

namespace {

constexpr int kRows = 1 << 18;

/// A row is made where it is needed, as in a renderer. With RAYS, a warp's rows lie along one.
constexpr std::string_view kSource = R"(
#include <kiln/math.cuh>

struct Row {
    int number = blockIdx.x * blockDim.x + threadIdx.x;
    kiln::vec<INPUTS> x;
    kiln::vec<OUTPUTS> dy;

    __device__ Row(int set) {
        kiln::Random random(set, RAYS ? number / 32 : number);
        // Few random numbers, so that making a row costs next to nothing.
        const kiln::vec<3> draws = {random.uniform(), random.uniform(), random.uniform()};
        for (int i = 0; i < INPUTS; ++i) x[i] = draws[i % 3] * (1 + 17 * (i / 3)) - floorf(draws[i % 3] * (1 + 17 * (i / 3)));
        const kiln::vec<3> direction = normalize(kiln::vec<3>{random.uniform(), random.uniform(), random.uniform()} - 0.5F);
        for (int i = 0; i < 3 && i < INPUTS && RAYS; ++i) x[i] = 0.1F + 0.8F * x[i] + 0.0017F * (number % 32) * direction[i];
        for (int i = 0; i < OUTPUTS; ++i) dy[i] = x[i % INPUTS] - 0.5F;
    }
};

extern "C" __global__ void write_rows(int set, float* x, float* dy) {
    const Row row(set);
    store(row.x, x, row.number);
    store(row.dy, dy, row.number);
}

extern "C" __global__ void give_rows(int set, kiln::TrainerParams params) {
    const Row row(set);
    net_backward(params, row.x, row.dy);
}

extern "C" __global__ void by_warp(int set, kiln::Params params, float* y) {
    const Row row(set);
    store(net(params, row.x), y, row.number);
}

extern "C" __global__ void by_thread(int set, kiln::Params params, float* y) {
    const Row row(set);
    store(kiln::single_thread::net(params, row.x), y, row.number);
})";

void measure(const kiln::Engine& engine, const nlohmann::json& workload) {
    const auto config = kiln::Config::parse(workload.at("config").dump());
    const int inputs = config.n_input_dims();
    const int outputs = config.n_output_dims();
    const auto kernel = [&](const char* entry) {
        return engine.compile(kSource, entry,
                              {.defines = {fmt::format("INPUTS={}", inputs), fmt::format("OUTPUTS={}", outputs),
                                           fmt::format("RAYS={}", workload.value("points", "") == "rays")},
                               .models = {{"net", config}}});
    };
    const kiln::Kernel write_rows = kernel("write_rows");
    const kiln::Kernel give_rows = kernel("give_rows");
    const kiln::LaunchOptions shape = {.grid = kRows / 128, .block = 128};
    kiln::Model model(engine, config);
    kiln::Trainer trainer(model, {.backward_rows = kRows});
    trainer.prepare();
    const kiln::Buffer all_x(engine, kSets * sizeof(float) * kRows * inputs);
    const kiln::Buffer all_y(engine, kSets * sizeof(float) * kRows * outputs);
    const auto x = [&](std::int64_t set) { return all_x.data<float>() + set * kRows * inputs; };
    const auto y = [&](std::int64_t set) { return all_y.data<float>() + set * kRows * outputs; };
    const auto backward = [&](int set) {
        model.backward({x(set), kRows, inputs}, {y(set), kRows, outputs}, {.gradients = kiln::Gradients::accumulate});
    };

    const double from_buffers = microseconds(engine, [&](int set) {
        write_rows.launch(shape, set, x(set), y(set));
        backward(set);
    });
    const double alone = microseconds(engine, backward);
    const double queued = microseconds(engine, [&](int set) {
        give_rows.launch(shape, set, trainer.device_params());
        trainer.flush();
    });
    const double infer = microseconds(engine, [&](int set) {
        model.infer({x(set), kRows, inputs}, {y(set), kRows, outputs});
    });
    const auto in_kernel = [&](const kiln::Kernel& own) {
        return microseconds(engine, [&](int set) { own.launch(shape, set, model.device_params(), y(set)); });
    };
    fmt::print("{:10} {:9.1f} {:9.1f} {:9.1f} {:9.1f} {:9.1f} {:9.1f}\n", workload.at("name").get<std::string>(),
               queued, alone, from_buffers, infer, in_kernel(kernel("by_warp")), in_kernel(kernel("by_thread")));
    std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc < 3) throw std::runtime_error("usage: bench_in_kernel WORKLOADS NAME...");
    const auto workloads = nlohmann::json::parse(std::ifstream(argv[1]));
    const kiln::Engine engine;
    fmt::print("{:10} {:>9} {:>9} {:>9} {:>9} {:>9} {:>9}\n", "us", "queued", "backward", "+ writing", "infer",
               "by warp", "by thread");
    for (const std::string_view name : std::span(argv + 2, argv + argc)) {
        const auto found =
            std::find_if(workloads.begin(), workloads.end(), [&](const auto& one) { return one.at("name") == name; });
        if (found == workloads.end()) throw std::runtime_error(fmt::format("there is no workload named {}", name));
        measure(engine, *found);
    }
} catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
}
