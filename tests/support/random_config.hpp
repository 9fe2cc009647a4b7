// Seeded valid configs that between them use every key.
#pragma once

#include <kiln/config.hpp>

#include "support/draws.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::test {

struct RandomConfig {
    std::string json;
    ConfigOptions options;
};

class ConfigGenerator : Draws {
public:
    using Draws::Draws;

    RandomConfig generate() {
        ConfigOptions options;
        options.parts = pick({Parts::both, Parts::both, Parts::both, Parts::both, Parts::encoding, Parts::network});
        const std::string precision = pick({"fp16", "fp16", "fp16", "fp32", "bf16"});
        std::string json = std::string("{").append(member("precision", precision.c_str()));
        json += ", " + member("accumulate", pick({"auto", "fp32", precision == "fp16" ? "fp16" : "auto"}));
        if (one_in(4)) json += ", " + member("deterministic", true);
        if (options.parts == Parts::network) {
            options.n_input_dims = mostly_few(100);
        } else {
            const Part part = any_encoding(0);
            options.n_input_dims = part.inputs;
            json += R"(, "encoding": {)" + part.members + "}";
        }
        if (options.parts == Parts::encoding) {
            options.alignment = pick({1, 1, 1, 5, 8, 16});
        } else {
            options.n_output_dims = mostly_few(70);
            json += R"(, "network": {)" + network() + "}";
        }
        json += R"(, "loss": {)" + member("otype", loss(options.n_output_dims)) + "}";
        if (json.find(member("fixed_point_pos", true)) == std::string::npos && one_in(4))
            json += R"(, "input_range": [)" + input_ranges(options.n_input_dims) + "]";
        return {json + "}", options};
    }

private:
    struct Part {
        std::string members;
        int inputs = 0;
    };

    int mostly_few(int most) { return between(1, one_in(4) ? most : std::min(most, 6)); }

    static std::string member(const char* key, const char* name) { return fmt::format(R"("{}": "{}")", key, name); }

    template <class Number>
    static std::string member(const char* key, Number value) {
        return fmt::format(R"("{}": {})", key, value);
    }

    static Part part_of(const char* otype, int inputs) { return {member("otype", otype), inputs}; }

    template <class Value>
    static void add(Part& part, const char* key, Value value) {
        part.members += ", " + member(key, value);
    }

    const char* activation() {
        return pick({"None", "ReLU", "LeakyReLU", "Sigmoid", "SiLU", "Tanh", "Exponential", "Sine", "Softplus",
                     "Squareplus", "GELU", "ELU"});
    }

    int width() {
        const int usual = pick({16, 32, 64, 128});
        const int odd = between(1, pick({16, 128, 128, 400}));
        return one_in(3) ? usual : odd;
    }

    static void add_list(Part& part, const char* key, const std::vector<int>& values) {
        part.members += fmt::format(R"(, "{}": [{}])", key, fmt::join(values, ", "));
    }

    void add_layers(Part& part) {
        const int hidden_layers = between(0, one_in(2) ? 6 : 3);
        if (one_in(4)) {
            std::vector<int> widths(hidden_layers);
            for (int& each : widths) each = width();
            add_list(part, "n_neurons", widths);
        } else {
            add(part, "n_neurons", width());
            add(part, "n_hidden_layers", hidden_layers);
        }
        if (one_in(3)) add(part, "bias", true);
        if (hidden_layers == 0 || !one_in(3)) return;
        std::vector<int> skips(between(1, 2));
        for (int& skip : skips) skip = between(1, hidden_layers);
        add_list(part, "skip_connections", skips);
    }

    std::string network() {
        Part part = part_of(pick({"MLP", "CutlassMLP", "FullyFusedMLP"}), 0);
        add_layers(part);
        const char* hidden = one_in(5) ? "ReLU" : activation();
        const char* output = one_in(2) ? "None" : activation();
        add(part, "activation", hidden);
        add(part, "output_activation", output);
        has_positive_outputs_ = output == std::string_view("Sigmoid") || output == std::string_view("Exponential");
        const auto tunes = [&](std::string_view name) { return (name == hidden || name == output) && !one_in(3); };
        if (tunes("Sine")) add(part, "frequency", pick({30.0, 30.0, 0.5, 3.3}));
        if (tunes("Softplus")) add(part, "sharpness", pick({100.0, 1.0, 4.5}));
        if (tunes("LeakyReLU")) add(part, "slope", pick({0.2, 0.0, 0.7}));
        return part.members;
    }

    const char* loss(int n_outputs) {
        if (has_positive_outputs_) return pick({"CrossEntropy", "Variance", "L2"});
        return pick({"L2", "RelativeL2", n_outputs >= 3 ? "RelativeL2Luminance" : "L2", "L1", "RelativeL1", "MAPE",
                     "SMAPE", "Huber"});
    }

    std::string input_ranges(int n_inputs) {
        std::vector<const char*> ranges(n_inputs);
        for (const char*& range : ranges) range = pick({"[0, 1]", "[-1, 1]", "[-0.3, 0.1]", "[20, 23]"});
        return fmt::format("{}", fmt::join(ranges, ", "));
    }

    Part grid(int levels, int features) {
        const char* otype = pick({"HashGrid", "HashGrid", "HashGrid", "DenseGrid", "TiledGrid"});
        const bool dense = otype[0] == 'D';
        Part part = part_of(otype, between(2, 4));
        const bool fixed_point = one_in(5);
        add(part, "n_levels", levels);
        add(part, "n_features_per_level", features);
        add(part, "log2_hashmap_size", between(3, 11));
        add(part, "base_resolution", between(fixed_point ? 3 : 2, dense ? 5 : 8));
        // Only a dense table grows with the resolution.
        add(part, "per_level_scale", dense ? 1 + 1.0 / levels / between(1, 3) : pick({1.0, 1.26, 1.5, 2.0, 2.0, 2.5}));
        add(part, "interpolation", pick({"Linear", "Linear", "Smoothstep", "Nearest"}));
        add(part, "hash", pick({"CoherentPrime", "CoherentPrime", "Prime", "ReversedPrime", "BaseConvert", "Rng"}));
        add(part, "stochastic_interpolation", one_in(8));
        add(part, "fixed_point_pos", fixed_point);
        return part;
    }

    Part identity(int inputs) {
        Part part = part_of("Identity", inputs);
        add(part, "scale", pick({1.0, 1.0, 2.0, -0.7}));
        add(part, "offset", pick({0.0, 0.0, -1.0, 0.3}));
        return part;
    }

    /// An encoding that gives each input `count` times the same few features.
    static Part repeated(const char* otype, int inputs, const char* key, int count) {
        Part part = part_of(otype, inputs);
        add(part, key, count);
        return part;
    }

    /// Gives between one and about `budget` features.
    Part leaf(int budget) {
        const int count = between(1, 12);
        const int bins = std::min(1 << between(1, 6), budget < 64 ? 16 : 64);
        switch (between(0, 8)) {
            case 0: return identity(mostly_few(budget < 64 ? 12 : 70));
            case 1: return repeated("Frequency", mostly_few(std::min(70, budget / count / 2)), "n_frequencies", count);
            case 2: return repeated("TriangleWave", mostly_few(std::min(70, budget / count)), "n_frequencies", count);
            case 3: return repeated("OneBlob", mostly_few(std::min(70, budget / bins)), "n_bins", bins);
            case 4: return repeated("SphericalHarmonics", 3, "degree", between(budget < 64 ? 1 : 2, 8));
            case 5: return repeated(one_in(2) ? "NRC" : "OneBlobFrequency", count / 3 + 8, "n_frequencies", count);
            default: break;
        }
        const int features = 1 << between(0, 3);
        return grid(between(1, std::min(16, budget / features)), features);
    }

    /// Gives exactly `width` features, a multiple of 4, and needs no padding beside a grid.
    Part leaf_of_width(int width) {
        switch (between(0, 4)) {
            case 0: return identity(width);
            case 1: return repeated("Frequency", 2, "n_frequencies", width / 4);
            case 2: return repeated("TriangleWave", 2, "n_frequencies", width / 2);
            case 3: return repeated("OneBlob", width / 4, "n_bins", 4);
            default: break;
        }
        const int features = 1 << between(0, 2);
        return grid(width / features, features);
    }

    Part composite(int depth) {
        const char* reduction = pick({"Concatenation", "Concatenation", "Concatenation", "Sum", "Product"});
        const bool concatenated = reduction[0] == 'C';
        const int common_width = 4 * between(1, depth == 0 ? 5 : 2);
        const int n_parts = between(depth == 0 ? 2 : 1, depth == 0 ? 4 : 2);
        const bool placed = one_in(3);
        const int takes_the_rest = placed ? -1 : between(0, n_parts);

        Part whole = part_of("Composite", 0);
        add(whole, "reduction", reduction);
        std::string nested;
        for (int i = 0; i < n_parts; ++i) {
            const bool empty = concatenated && i > 0 && one_in(6);
            Part part = empty          ? part_of("Empty", between(1, 2))
                        : concatenated ? any_encoding(depth + 1)
                                       : leaf_of_width(common_width);
            // A placed part may overlap the others or leave a gap.
            const int begin = placed ? between(0, whole.inputs + 1) : whole.inputs;
            if (placed) add(part, "dims_to_encode_begin", begin);
            if (i != takes_the_rest) add(part, "n_dims_to_encode", part.inputs);
            whole.inputs = std::max(whole.inputs, begin + part.inputs);
            nested += (i == 0 ? "{" : ", {") + part.members + "}";
        }
        whole.members += R"(, "nested": [)" + nested + "]";
        return whole;
    }

    Part any_encoding(int depth) {
        const bool nested = depth < 2 && one_in(depth == 0 ? 3 : 5);
        Part part = nested ? composite(depth) : leaf(depth == 0 ? 160 : 40);
        const bool takes_floats = part.members.find(member("fixed_point_pos", true)) == std::string::npos;
        if (takes_floats && one_in(6)) add(part, "include_input", true);
        return part;
    }

    bool has_positive_outputs_ = false;
};

inline RandomConfig random_config(std::uint32_t seed) {
    return ConfigGenerator(seed).generate();
}

}  // namespace kiln::test
