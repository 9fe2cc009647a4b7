// Inference inside a CUDA-runtime application: the application owns the context, the memory and the stream.
// Usage: example_own_stream CONFIG
#include <kiln/kiln.hpp>

#include "check_cuda.hpp"

#include <cmath>
#include <iostream>
#include <random>
#include <vector>

float* device_floats(std::size_t count) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(float)));
    return static_cast<float*>(memory);
}

int main(int argc, char** argv) try {
    if (argc != 2) {
        std::cerr << "usage: example_own_stream CONFIG\n";
        return 2;
    }
    const auto config = kiln::Config::load(argv[1]);
    const std::size_t rows = 10'000;
    const int n_inputs = config.n_input_dims();
    const int n_outputs = config.n_output_dims();
    std::vector<float> points(rows * n_inputs);
    std::vector<float> values(rows * n_outputs);
    std::mt19937 random;
    for (float& point : points) point = std::uniform_real_distribution<float>()(random);

    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    float* x = device_floats(points.size());
    float* y = device_floats(values.size());

    const kiln::Engine engine;  // It adopts the runtime's context.
    const kiln::Model model(engine, config);

    // The model takes its turn on the stream, like any other kernel.
    check(cudaMemcpyAsync(x, points.data(), points.size() * sizeof(float), cudaMemcpyHostToDevice, stream));
    model.infer({x, rows, n_inputs}, {y, rows, n_outputs}, {.stream = stream});
    check(cudaMemcpyAsync(values.data(), y, values.size() * sizeof(float), cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    check(cudaFree(x));
    check(cudaFree(y));
    check(cudaStreamDestroy(stream));

    // The same seed gives the same model on the CPU.
    std::vector<float> expected(values.size());
    const kiln::Model on_cpu(kiln::Engine({.device = "cpu"}), config);
    on_cpu.infer({points.data(), rows, n_inputs}, {expected.data(), rows, n_outputs});
    double error = 0;
    double size = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
        error += std::abs(values[i] - expected[i]);
        size += std::abs(expected[i]);
    }
    std::cout << "relative difference from the CPU: " << error / size << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
