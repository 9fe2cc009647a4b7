// Times a NeRF of nerf-workloads.json as one graph, and as two models with kernels of our own between them.
// Usage: bench_two_models WORKLOADS NAME
#include "timing.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <random>

namespace {

using nlohmann::json;

constexpr int kInferenceRows = 1 << 20;
constexpr int kStepRows = 1 << 18;
constexpr int kGeometry = 16;
constexpr int kJoined = kGeometry + 3;

/// A row of `joined` holds the geometry, and then the direction.
constexpr std::string_view kGlue = R"(
extern "C" __global__ void join(const float* x, float* joined, float* y) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    for (int i = 0; i < 3; ++i) joined[19 * row + 16 + i] = x[6 * row + 3 + i];
    y[4 * row + 3] = joined[19 * row];
}

extern "C" __global__ void add_density_loss(const float* y, const float* target, float* of_joined, float weight) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    of_joined[19 * row] += 2 * weight * (y[4 * row + 3] - target[4 * row + 3]);
})";

/// The same rows as `kiln bench` makes: 32 points along each ray, with its direction.
std::vector<float> rays(std::mt19937& random) {
    std::uniform_real_distribution<float> uniform;
    std::vector<float> rows;
    for (int ray = 0; ray < kInferenceRows / 32; ++ray) {
        std::array<float, 6> start = {};
        std::ranges::generate(start, [&] { return uniform(random) - 0.5F; });
        const float length = std::hypot(start[3], start[4], start[5]);
        for (int point = 0; point < 32; ++point) {
            for (int i = 0; i < 3; ++i)
                rows.push_back(0.5F + 0.8F * start[i] + start[3 + i] / length * 0.0017F * static_cast<float>(point));
            for (int i = 0; i < 3; ++i) rows.push_back(0.5F + 0.5F * start[3 + i] / length);
        }
    }
    return rows;
}

kiln::View columns(const kiln::Buffer& matrix, int rows, int width, int first, int count) {
    return {matrix.data<float>() + first, kiln::DType::fp32, rows, count, width, 1};
}

kiln::Config one_model(const json& graph, json encoding, json network, int inputs) {
    const int outputs = network.at("n_output_dims");
    const json config = {
        {"encoding", encoding}, {"network", network}, {"loss", graph.at("loss")}, {"optimizer", graph.at("optimizer")}};
    return kiln::Config::parse(config.dump(), {.n_input_dims = inputs, .n_output_dims = outputs});
}

class TwoModels {
public:
    TwoModels(const kiln::Engine& engine, const json& graph, const kiln::Model& whole)
        : geometry_(engine, one_model(graph, graph["nodes"][0], graph["nodes"][1], 3)),
          color_(engine, one_model(graph, beside_geometry(graph["nodes"][2]), graph["nodes"][3], kJoined)),
          join_(engine.compile(kGlue, "join")),
          add_density_loss_(engine.compile(kGlue, "add_density_loss")),
          joined_(engine, sizeof(float) * kJoined * kInferenceRows),
          of_joined_(engine, sizeof(float) * kJoined * kStepRows) {
        copy_blocks(whole, "features", geometry_, "encoding");
        copy_blocks(whole, "geometry", geometry_, "network");
        copy_blocks(whole, "color", color_, "network");
    }

    void infer(const kiln::Buffer& x, const kiln::Buffer& y) const {
        start(x, y, kInferenceRows);
        color_.infer(columns(joined_, kInferenceRows, kJoined, 0, kJoined), columns(y, kInferenceRows, 4, 0, 3));
    }

    void step(const kiln::Buffer& x, const kiln::Buffer& target, const kiln::Buffer& y) {
        start(x, y, kStepRows);
        color_trainer_.step(columns(joined_, kStepRows, kJoined, 0, kJoined), columns(target, kStepRows, 4, 0, 3),
                            {.input_gradient = columns(of_joined_, kStepRows, kJoined, 0, kJoined)});
        add_density_loss_.launch({.grid = kStepRows / 256, .block = 256}, y.data(), target.data(), of_joined_.data(),
                                 1.0F / (3 * kStepRows));
        geometry_.backward(columns(x, kStepRows, 6, 0, 3), columns(of_joined_, kStepRows, kJoined, 0, kGeometry));
        geometry_trainer_.optimize();
    }

private:
    static json beside_geometry(const json& view) {
        return {{"otype", "Composite"}, {"nested", {{{"otype", "Identity"}, {"n_dims_to_encode", kGeometry}}, view}}};
    }

    static void copy_blocks(const kiln::Model& from, const std::string& node, kiln::Model& to,
                            const std::string& section) {
        for (const kiln::ParamBlock& block : from.config().blocks()) {
            if (block.node == node) to.set_block(section + block.name.substr(node.size()), from.block(block.name));
        }
    }

    void start(const kiln::Buffer& x, const kiln::Buffer& y, int rows) const {
        geometry_.infer(columns(x, rows, 6, 0, 3), columns(joined_, rows, kJoined, 0, kGeometry));
        join_.launch({.grid = rows / 256, .block = 256}, x.data(), joined_.data(), y.data());
    }

    kiln::Model geometry_;
    kiln::Model color_;
    kiln::Trainer geometry_trainer_{geometry_};
    kiln::Trainer color_trainer_{color_};
    kiln::Kernel join_;
    kiln::Kernel add_density_loss_;
    kiln::Buffer joined_;
    kiln::Buffer of_joined_;
};

double distance(const kiln::Buffer& got, const kiln::Buffer& want) {
    std::vector<float> a(got.bytes() / sizeof(float));
    std::vector<float> b(a.size());
    got.download(a);
    want.download(b);
    double error = 0;
    double norm = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
        error += std::pow(double{a[i]} - b[i], 2);
        norm += std::pow(double{b[i]}, 2);
    }
    return std::sqrt(error / norm);
}

int compare(const json& graph) {
    const kiln::Engine engine;
    std::mt19937 random(1337);
    std::uniform_real_distribution<float> uniform;
    std::vector<kiln::Buffer> x;
    std::vector<kiln::Buffer> targets;
    while (x.size() < 4) {
        x.emplace_back(engine, rays(random));
        std::vector<float> target(std::size_t{4} * kStepRows);
        std::ranges::generate(target, [&] { return uniform(random); });
        targets.emplace_back(engine, target);
    }
    const kiln::Buffer y(engine, sizeof(float) * 4 * kInferenceRows);
    const kiln::Buffer glued_y(engine, y.bytes());

    kiln::Trainer trainer(kiln::Model(engine, kiln::Config::parse(graph.dump())));
    const kiln::Model model = trainer.model();
    const double step = microseconds(engine, [&](int set) {
        trainer.step(columns(x[set], kStepRows, 6, 0, 6), columns(targets[set], kStepRows, 4, 0, 4));
    });
    const double infer = microseconds(engine, [&](int set) {
        model.infer(columns(x[set], kInferenceRows, 6, 0, 6), columns(y, kInferenceRows, 4, 0, 4));
    });

    TwoModels two(engine, graph, model);
    const double glued_infer = microseconds(engine, [&](int set) { two.infer(x[set], glued_y); });
    const double error = distance(glued_y, y);
    const double glued_step = microseconds(engine, [&](int set) { two.step(x[set], targets[set], glued_y); });
    fmt::print(
        "one graph: {:.1f} us to infer, {:.1f} us a step\ntwo models: {:.1f} us to infer, {:.1f} us a step\n"
        "their outputs differ by {:.1e}\n",
        infer, step, glued_infer, glued_step, error);
    return error < 5e-3 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
    for (const json& workload : argc == 3 ? json::parse(std::ifstream(argv[1])) : json()) {
        if (workload.at("name") == argv[2]) return compare(workload.at("config"));
    }
    fmt::print(stderr, "usage: bench_two_models bench/nerf-workloads.json ngp\n");
    return 2;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
