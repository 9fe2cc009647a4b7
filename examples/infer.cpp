// Evaluates a model at a few points on the diagonal of the unit cube.
// Usage: example_infer CONFIG [cuda|cpu]
#include <kiln/kiln.hpp>

#include <cstddef>
#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
    if (argc < 2) {
        std::cerr << "usage: example_infer CONFIG [cuda|cpu]\n";
        return 2;
    }
    const kiln::Engine engine({.device = argc > 2 ? argv[2] : "cuda"});
    const auto config = kiln::Config::load(argv[1]);
    const kiln::Model model(engine, config);

    const std::size_t rows = 4;
    const auto n_inputs = static_cast<std::size_t>(config.n_input_dims());
    const auto n_outputs = static_cast<std::size_t>(config.n_output_dims());
    std::vector<float> points;
    for (std::size_t row = 0; row < rows; ++row) points.insert(points.end(), n_inputs, static_cast<float>(row) / rows);

    const kiln::Buffer x(engine, points);
    const kiln::Buffer y(engine, rows * n_outputs * sizeof(float));
    model.infer({x.data<float>(), rows, n_inputs}, {y.data<float>(), rows, n_outputs});

    std::vector<float> values(rows * n_outputs);
    y.download(values);
    for (std::size_t i = 0; i < values.size(); ++i) std::cout << values[i] << ((i + 1) % n_outputs == 0 ? '\n' : ' ');
} catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
