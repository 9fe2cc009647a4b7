// Seeded valid graphs, with values that fan out, slices, and MLPs of mixed widths.
#pragma once

#include "support/draws.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace kiln::test {

class GraphGenerator : Draws {
public:
    using Draws::Draws;

    std::string generate() {
        Json config = {{"precision", pick({"fp16", "fp16", "fp16", "fp32", "bf16"})}};
        config["deterministic"] = one_in(4);
        config["loss"]["otype"] = pick({"L2", "RelativeL2", "Huber"});
        const int n_inputs = between(1, 3);
        for (int i = 0; i < n_inputs; ++i) {
            const Value& input = values_.emplace_back(Value{fmt::format("x{}", i), i == 0 ? 3 : between(1, 5)});
            config["inputs"].push_back({{"name", input.name}, {"n_dims", input.width}});
        }
        const int n_nodes = between(3, 7);
        for (int i = 0; i < n_nodes; ++i) {
            Value value{fmt::format("n{}", i)};
            const int kind = between(i == 0 ? 0 : i < 2 ? 1 : 2, i == 0 ? 3 : 9);
            Json node = kind < 3 ? encoding(value) : kind < 8 ? mlp(value) : activation(value);
            node["name"] = value.name;
            if (one_in(8)) node["frozen"] = true;
            config["nodes"].push_back(node);
            values_.push_back(value);
        }
        for (std::size_t i = values_.size(); i-- > static_cast<std::size_t>(n_inputs);) {
            if (!values_[i].is_read || one_in(5)) config["outputs"].push_back(some_of(values_[i]).text);
        }
        return config.dump();
    }

private:
    using Json = nlohmann::json;

    struct Value {
        std::string name;
        int width = 0;
        bool is_read = false;
    };

    struct Reference {
        std::string text;
        int width = 0;
    };

    Reference slice_of(Value& value, int width) {
        value.is_read = true;
        if (width == value.width) return {value.name, width};
        const int first = between(0, value.width - width);
        if (width == 1) return {fmt::format("{}[{}]", value.name, first), 1};
        return {fmt::format("{}[{}:{}]", value.name, first, first + width), width};
    }

    Reference some_of(Value& value) { return slice_of(value, one_in(3) ? between(1, value.width) : value.width); }

    /// Mostly a recent one, so that paths grow long.
    Value& any_value() {
        const int last = static_cast<int>(values_.size()) - 1;
        return values_[between(one_in(3) ? 0 : std::max(last - 1, 0), last)];
    }

    /// Returns how many columns the node reads.
    int read_some(Json& node, int most_values) {
        int width = 0;
        for (int count = between(1, most_values); count > 0; --count) {
            const Reference reference = some_of(any_value());
            node["input"].push_back(reference.text);
            width += reference.width;
        }
        return width;
    }

    void read_exactly(Json& node, int width) {
        const bool reads_position = !one_in(3);
        while (width > 0) {
            Value& value = reads_position ? values_.front() : any_value();
            const Reference reference = slice_of(value, std::min(width, value.width));
            node["input"].push_back(reference.text);
            width -= reference.width;
        }
    }

    Json encoding(Value& value) {
        const int inputs = between(2, 3);
        const int count = between(1, 4);
        Json node;
        switch (between(0, 5)) {
            case 0:
                node = {{"otype", "Frequency"}, {"n_frequencies", count}};
                value.width = 2 * count * inputs;
                break;
            case 1:
                node = {{"otype", "OneBlob"}, {"n_bins", 4}};
                value.width = 4 * inputs;
                break;
            case 2:
                node = {{"otype", "SphericalHarmonics"}, {"degree", count + 1}};
                value.width = (count + 1) * (count + 1);
                read_exactly(node, 3);
                return node;
            default:
                const int features = 1 << between(0, 2);
                node = {{"otype", "HashGrid"},  {"n_levels", count},      {"n_features_per_level", features},
                        {"base_resolution", 3}, {"per_level_scale", 1.5}, {"log2_hashmap_size", 7}};
                node["interpolation"] = pick({"Linear", "Smoothstep"});
                value.width = count * features;
        }
        read_exactly(node, inputs);
        return node;
    }

    Json mlp(Value& value) {
        Json node = {{"otype", "MLP"}};
        read_some(node, 3);
        node["n_output_dims"] = value.width = one_in(3) ? 16 : between(1, one_in(4) ? 40 : 8);
        node["n_neurons"] = one_in(3) ? between(8, one_in(4) ? 200 : 70) : pick({16, 32, 64});
        const int hidden_layers = between(0, one_in(3) ? 3 : 2);
        node["n_hidden_layers"] = hidden_layers;
        node["activation"] = pick({"ReLU", "ReLU", "Softplus", "Tanh", "LeakyReLU", "SiLU"});
        node["output_activation"] = pick({"None", "None", "None", "Sigmoid", "ReLU", "Tanh"});
        node["bias"] = one_in(3);
        if (hidden_layers > 0 && one_in(5)) node["skip_connections"].push_back(between(1, hidden_layers));
        return node;
    }

    Json activation(Value& value) {
        Json node = {{"otype", pick({"TruncExp", "TruncExp", "Sigmoid", "ReLU", "Softplus", "Tanh", "Sine"})}};
        value.width = read_some(node, 2);
        return node;
    }

    std::vector<Value> values_;
};

inline std::string random_graph(std::uint32_t seed) {
    return GraphGenerator(seed).generate();
}

}  // namespace kiln::test
