// Learns a function of two variables, saves it, and loads it again.
// Usage: example_train OUT.safetensors [cuda|cpu]
#include <kiln/kiln.hpp>

#include <cmath>
#include <iostream>
#include <random>
#include <vector>

constexpr const char* kDescription = R"({
    "encoding": {"otype": "HashGrid", "n_levels": 4, "n_features_per_level": 4, "base_resolution": 4},
    "network": {"n_neurons": 32, "n_hidden_layers": 1},
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "Adam", "learning_rate": 0.01}
})";

int main(int argc, char** argv) try {
    if (argc < 2) {
        std::cerr << "usage: example_train OUT.safetensors [cuda|cpu]\n";
        return 2;
    }
    const kiln::Engine engine({.device = argc > 2 ? argv[2] : "cuda"});
    const auto config = kiln::Config::parse(kDescription, {.n_input_dims = 2, .n_output_dims = 1});
    const kiln::Model model(engine, config);
    kiln::Trainer trainer(model);

    const int rows = 2048;
    std::mt19937 random;
    std::uniform_real_distribution<float> unit;
    std::vector<float> points;
    std::vector<float> values;
    for (int row = 0; row < rows; ++row) {
        const float u = unit(random);
        const float v = unit(random);
        points.insert(points.end(), {u, v});
        values.push_back(std::sin(6 * u) * v);
    }
    const kiln::Buffer x(engine, points);
    const kiln::Buffer target(engine, values);

    for (int step = 0; step <= 200; ++step) {
        trainer.step({x.data<float>(), rows, 2}, {target.data<float>(), rows, 1});
        // Reading the loss waits for the device, so do it seldom.
        if (step % 50 == 0) std::cout << "step " << step << ": loss " << trainer.loss() << '\n';
    }
    trainer.save(argv[1]);

    const auto loaded = kiln::Model::load(engine, argv[1]);
    const kiln::Buffer y(engine, sizeof(float));
    loaded.infer({x.data<float>(), 1, 2}, {y.data<float>(), 1, 1});
    float learned = 0;
    y.download(&learned, sizeof learned);
    std::cout << "at the first point: " << learned << " for " << values.front() << '\n';
} catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
