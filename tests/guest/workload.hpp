// A small model and its data, through the public API alone.
#pragma once

#include <kiln/kiln.hpp>

#include <string>
#include <vector>

namespace kiln::test {

inline Config guest_config(int n_neurons = 16) {
    return Config::parse(R"({"n_input_dims": 2, "n_output_dims": 2, "network": {"n_hidden_layers": 1},
        "encoding": {"otype": "HashGrid", "n_levels": 2, "log2_hashmap_size": 16, "base_resolution": 200},
        "loss": {"otype": "L2"}, "optimizer": {"otype": "Adam"}})",
                         {.overrides = {"network.n_neurons=" + std::to_string(n_neurons)}});
}

/// Inputs, and room for outputs, for a model of `guest_config`.
struct Rows {
    static constexpr int kCount = 300;

    explicit Rows(const Engine& engine, int seed = 0) : input(engine, points(seed)), output(engine, input.bytes()) {}

    static std::vector<float> points(int seed) {
        std::vector<float> values;
        for (int i = 0; i < 2 * kCount; ++i) values.push_back(static_cast<float>((i * 37 + seed * 11) % 101) / 101);
        return values;
    }

    [[nodiscard]] ConstView in() const { return {input.data<const float>(), kCount, 2}; }
    [[nodiscard]] View out() const { return {output.data<float>(), kCount, 2}; }

    [[nodiscard]] std::vector<float> results(Stream stream = nullptr) const {
        std::vector<float> values(output.bytes() / sizeof(float));
        output.download(values, {.stream = stream});
        return values;
    }

    std::vector<float> infer(const Model& model, Stream stream = nullptr) const {
        model.infer(in(), out(), {.stream = stream});
        return results(stream);
    }

    Buffer input;
    Buffer output;
};

}  // namespace kiln::test
