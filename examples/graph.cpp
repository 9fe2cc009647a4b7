// Training in a CUDA graph: one step is captured, and then replayed with a single launch each time.
// Usage: example_graph CONFIG
#include <kiln/kiln.hpp>

#include "check_cuda.hpp"

#include <cmath>
#include <iostream>
#include <random>
#include <vector>

int main(int argc, char** argv) try {
    if (argc != 2) {
        std::cerr << "usage: example_graph CONFIG\n";
        return 2;
    }
    const auto config = kiln::Config::load(argv[1], {.n_input_dims = 2, .n_output_dims = 1});
    const int rows = 16'384;
    std::vector<float> points;
    std::vector<float> values;
    std::mt19937 random;
    std::uniform_real_distribution<float> unit;
    for (int row = 0; row < rows; ++row) {
        const float u = unit(random);
        const float v = unit(random);
        points.insert(points.end(), {u, v});
        values.push_back(std::cos(20 * std::hypot(u, v)));
    }

    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    const kiln::Engine engine;
    const kiln::Buffer x(engine, points);
    const kiln::Buffer target(engine, values);
    kiln::Trainer trainer(kiln::Model(engine, config));

    // A capture allows only launches, so kiln compiles, loads and allocates before it.
    trainer.prepare({.stream = stream});

    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    trainer.step({x.data<float>(), rows, 2}, {target.data<float>(), rows, 1}, {.stream = stream});
    check(cudaStreamEndCapture(stream, &graph));
    cudaGraphExec_t step = nullptr;
    check(cudaGraphInstantiateWithFlags(&step, graph, 0));

    // The step count and the optimizer's state live on the device, so each replay is a new step.
    for (int replay = 0; replay <= 200; ++replay) {
        check(cudaGraphLaunch(step, stream));
        if (replay % 50 != 0) continue;
        const kiln::TrainerStatus status = trainer.status({.stream = stream});
        std::cout << "step " << status.steps << ": loss " << status.loss << '\n';
    }

    check(cudaGraphExecDestroy(step));
    check(cudaGraphDestroy(graph));
    check(cudaStreamDestroy(stream));
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
