// Fits a torus's signed distance field with an eikonal term, which asks for a gradient of length 1 everywhere.
// Usage: example_eikonal [cuda|cpu] [WEIGHT]
#include <kiln/kiln.hpp>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "loss.cuh"

const kiln::SourceHeader loss_source[] = {
#include "eikonal.inc"
};

constexpr const char* kDescription = R"({
    "n_input_dims": 3, "n_output_dims": 1,
    "encoding": {"otype": "HashGrid", "n_levels": 8, "n_features_per_level": 4, "log2_hashmap_size": 19,
                 "base_resolution": 16, "per_level_scale": 2.0},
    "network": {"n_neurons": 64, "n_hidden_layers": 2, "activation": "Softplus", "bias": true},
    "optimizer": {"otype": "Adam", "learning_rate": 0.001, "beta2": 0.99, "epsilon": 1e-15}
})";

float torus(const float* p) {
    return std::hypot(std::hypot(p[0] - 0.5F, p[1] - 0.5F) - 0.25F, p[2] - 0.5F) - 0.1F;
}

/// Prints how far the model is from the true distances, and its gradients from length 1.
void report(const kiln::Buffer& value, const kiln::Buffer& gradient, const float* distances, int rows) {
    std::vector<float> f(rows);
    std::vector<float> g(3 * f.size());
    value.download(f);
    gradient.download(g);
    double distance_error = 0;
    double length_error = 0;
    for (std::size_t row = 0; row < f.size(); ++row) {
        distance_error += std::abs(f[row] - distances[row]);
        length_error += std::abs(std::hypot(g[3 * row], g[3 * row + 1], g[3 * row + 2]) - 1);
    }
    std::cout << "mean error of the distance: " << distance_error / rows
              << "\nmean error of the gradient's length: " << length_error / rows << '\n';
}

int main(int argc, char** argv) try {
    const std::string device = argc > 1 ? argv[1] : "cuda";
    const float weight = argc > 2 ? std::stof(argv[2]) : 0.02F;
    const bool on_cpu = device == "cpu";
    const int rows = on_cpu ? 1 << 9 : 1 << 18;
    const int steps = on_cpu ? 300 : 1000;
    const int batches = 32;

    kiln::ConfigOptions options;
    if (on_cpu) options.overrides = {"encoding.n_levels=4", "encoding.base_resolution=6", "network.n_neurons=16"};
    const kiln::Engine engine({.device = device});
    kiln::Model model(engine, kiln::Config::parse(kDescription, options));
    kiln::Trainer trainer(model);
    trainer.prepare({.passes = {.backward = true, .second = true}});
    std::optional<kiln::Kernel> kernel;
    if (!on_cpu) kernel = engine.compile(loss_source->text, "differentiate_loss", {.name = loss_source->name});

    // One batch more than training uses, to judge the result by.
    std::vector<float> distances(static_cast<std::size_t>(batches + 1) * rows);
    std::vector<float> points(3 * distances.size());
    std::minstd_rand random;
    for (float& coordinate : points) coordinate = std::uniform_real_distribution<float>()(random);
    for (std::size_t row = 0; row < distances.size(); ++row) distances[row] = torus(&points[3 * row]);

    const kiln::Buffer all_points(engine, points);
    const kiln::Buffer all_distances(engine, distances);
    const kiln::Buffer ones(engine, std::vector<float>(rows, 1));
    const std::size_t column = rows * sizeof(float);
    const kiln::Buffer value(engine, column), by_value(engine, column);
    const kiln::Buffer gradient(engine, 3 * column), by_gradient(engine, 3 * column);

    const auto evaluate = [&](int first, float max_level) {
        const kiln::ConstView x = {all_points.data<float>() + 3 * first, rows, 3};
        model.infer_with_gradient(x, {value.data<float>(), rows, 1}, {gradient.data<float>(), rows, 3},
                                  {.max_level = max_level});
        return x;
    };
    const auto step = [&](int number) {
        const int first = number % batches * rows;
        // Fine levels join one by one. From the start, they would meet the eikonal term with ripples.
        const float max_level = std::min(1.25F * static_cast<float>(number) / static_cast<float>(steps), 1.0F);
        // The term waits until the distances have given the gradients a direction, as it would hold them to any.
        const float weight_now = number < steps / 5 ? 0 : weight;
        const kiln::ConstView x = evaluate(first, max_level);
        const Batch batch = {all_distances.data<float>() + first,
                             value.data<float>(),
                             gradient.data<float>(),
                             by_value.data<float>(),
                             by_gradient.data<float>(),
                             rows,
                             weight_now};
        if (kernel) {
            kernel->launch({.grid = (rows + 255) / 256, .block = 256}, batch);
        } else {
            for (int row = 0; row < rows; ++row) batch.differentiate(row);
        }
        // grad f is what `backward` gives for an output gradient of ones. One call carries both terms to the weights.
        model.backward_backward(x, {ones.data<float>(), rows, 1}, {batch.by_gradient, rows, 3},
                                {.max_level = max_level, .first_order = {batch.by_value, rows, 1}});
        trainer.optimize();
    };
    const int timed = steps / 5;  // The last ones, which use every level.
    for (int i = 0; i < steps - timed; ++i) step(i);
    const double seconds = engine.time([&] {
        for (int i = steps - timed; i < steps; ++i) step(i);
    });

    const int unseen = batches * rows;
    evaluate(unseen, 1);
    report(value, gradient, &distances[unseen], rows);
    std::cout << "skipped steps: " << trainer.status().skipped_steps << "\nus a step of " << rows
              << " rows: " << 1e6 * seconds / timed << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
