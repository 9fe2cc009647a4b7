// Calls a model through `kiln header`, in both forms, and compares with `infer`. It exits with 77 if there is no GPU.
#include "field.cuh"

#include <kiln/kiln.hpp>

#include <bit>
#include <cmath>
#include <cstdio>
#include <random>

constexpr int kRows = 4096;

template <bool Alone>
__device__ void call(const kiln::Params& params, const float* x, float* y) {
    const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
    kiln::vec<7> input;
    for (int i = 0; i < 7; ++i) input[i] = x[7 * row + i];
    kiln::vec<7> slopes;
    const kiln::vec<4> output =
        Alone ? kiln::single_thread::field_with_gradient(params, input, {0, 0, 0, 1}, slopes) : field(params, input);
    for (int i = 0; i < 4; ++i) y[4 * row + i] = output[i];
    if (Alone) y[4 * kRows + row] = slopes[0];
}

extern "C" __global__ void by_warp(kiln::Params params, const float* x, float* y) {
    call<false>(params, x, y);
}

extern "C" __global__ void by_thread(kiln::TrainerParams params, const float* x, float* y) {
    call<true>(params, x, y);
    kiln::single_thread::field_train(params, {}, {});
}

int main(int /*argc*/, char** argv) {
    if (int gpus = 0; cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) return 77;
    const kiln::Engine engine;
    kiln::Model model(engine, kiln::Config::load(argv[1]));
    std::minstd_rand random;
    std::uniform_real_distribution<float> uniform(-0.25F, 0.25F);
    std::vector<float> params(model.config().n_params());
    for (float& param : params) param = uniform(random);
    model.set_params(params);
    kiln::Trainer trainer(model, {.train_rows = kRows});
    std::vector<float> inputs(7 * kRows);
    for (int i = 0; i < 7 * kRows; ++i) inputs[i] = i % 7 == 6 ? static_cast<float>(i % 100) : 4 * uniform(random);
    const kiln::Buffer x(engine, inputs);

    const auto result_of = [&](const auto& work) {
        const kiln::Buffer y(engine, std::vector<float>(5 * kRows));
        work(y.data<float>());
        std::vector<float> values(4 * kRows);
        y.download(values);
        return values;
    };
    const auto wanted = result_of([&](float* y) { model.infer({x.data<float>(), kRows, 7}, {y, kRows, 4}); });
    const auto agrees = [&](const std::vector<float>& got) {
        double error = 0;
        double size = 0;
        for (std::size_t i = 0; i < got.size(); ++i) {
            error += std::pow(got[i] - wanted[i], 2);
            size += std::pow(wanted[i], 2);
        }
        std::printf("%g\n", std::sqrt(error / size));
        return std::sqrt(error / size) < 2e-3;
    };
    const auto weights = std::bit_cast<kiln::Params>(model.device_params());
    const auto with_queue = std::bit_cast<kiln::TrainerParams>(trainer.device_params());
    const auto of_warps = result_of([&](float* y) { by_warp<<<kRows / 128, 128>>>(weights, x.data<float>(), y); });
    const auto of_threads = result_of([&](float* y) { by_thread<<<kRows / 8, 8>>>(with_queue, x.data<float>(), y); });
    trainer.optimize();
    return agrees(of_warps) && agrees(of_threads) && trainer.loss() > 0 && trainer.status().steps == 1 ? 0 : 1;
}
