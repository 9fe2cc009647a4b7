#include "config/read_network.hpp"

#include "base/integers.hpp"
#include "config/code_size.hpp"
#include "config/limits.hpp"

#include <fmt/core.h>

namespace kiln::detail {
namespace {

/// They all name the same function.
constexpr std::string_view kNetworkOtypes[] = {"MLP", "CutlassMLP", "FullyFusedMLP", "MegakernelMLP"};

constexpr Named<Activation> kActivations[] = {
    {"None", Activation::none},
    {"ReLU", Activation::relu},
    {"LeakyReLU", Activation::leaky_relu},
    {"Sigmoid", Activation::sigmoid},
    {"SiLU", Activation::silu},
    {"Tanh", Activation::tanh},
    {"Exponential", Activation::exponential},
    {"Sine", Activation::sine},
    {"Softplus", Activation::softplus},
    {"Squareplus", Activation::squareplus},
    {"GELU", Activation::gelu},
    {"ELU", Activation::elu},
};

std::vector<int> read_hidden_widths(Section& section) {
    constexpr Range kWidthsAllowed = {1, limits::kWidth};
    constexpr Range kCountsAllowed = {0, limits::kHiddenLayers};
    if (!section.has_array("n_neurons")) {
        const int width = section.integer("n_neurons", 128, kWidthsAllowed);
        std::vector<int> widths(section.integer("n_hidden_layers", 5, kCountsAllowed), width);
        return widths;
    }
    std::vector<int> widths = section.integers("n_neurons", kWidthsAllowed, limits::kHiddenLayers);
    const int count = static_cast<int>(widths.size());
    if (section.integer("n_hidden_layers", count, kCountsAllowed) != count) {
        section.reject("n_hidden_layers", fmt::format("{} or null, as n_neurons lists {} widths", count, count));
    }
    return widths;
}

float read_parameter(Section& section, Activation activation) {
    const auto given_or = [&](std::string_view key, float value, Reals allowed) {
        if (section.has(key)) section.read(key, value, allowed);
        return value;
    };
    switch (activation) {
        case Activation::sine: return given_or("frequency", default_parameter(activation), Reals::positive);
        case Activation::softplus: return given_or("sharpness", default_parameter(activation), Reals::positive);
        case Activation::leaky_relu: return given_or("slope", default_parameter(activation), Reals::zero_to_one);
        default: return 0;
    }
}

void read_skips(Section& section, Spec& spec) {
    constexpr std::string_view kKey = "skip_connections";
    if (!section.has(kKey)) return;
    const int last = static_cast<int>(spec.layers.size()) - 1;
    for (const int index : section.integers(kKey, {0, limits::kHiddenLayers}, limits::kHiddenLayers)) {
        if (last == 0) section.reject(kKey, "none, as the network has no hidden layer");
        if (index == 0 || index > last) {
            section.reject(kKey, fmt::format("layers from 1 to {}; layer 0 takes the encoded input anyway", last));
        }
        Layer& layer = spec.layers[index];
        layer.skip_inputs = spec.encoding.width;
        layer.inputs = layer.skip_inputs + spec.layers[index - 1].outputs;
    }
}

}  // namespace

void read_network(Section& section, Spec& spec) {
    section.choose("otype", "MLP", kNetworkOtypes);
    const std::vector<int> widths = read_hidden_widths(section);
    const Activation hidden = section.choice("activation", "ReLU", kActivations);
    const Activation output = section.choice("output_activation", "None", kActivations);
    const float hidden_parameter = read_parameter(section, hidden);
    const float output_parameter = read_parameter(section, output);
    const bool bias = section.flag("bias");

    int inputs = spec.encoding.width;
    for (const int width : widths) {
        spec.layers.push_back({inputs, width, width, hidden, hidden_parameter, bias});
        inputs = width;
    }
    const int stored_outputs = round_up(spec.n_outputs, kNetworkAlignment);
    spec.layers.push_back({inputs, spec.n_outputs, stored_outputs, output, output_parameter, bias});
    read_skips(section, spec);
    if (const int shapes = count_layer_shapes(spec); shapes > limits::kLayerShapes) {
        section.refuse(
            fmt::format("would take too long to compile: it has layers of {} different shapes, and the limit is {}",
                        shapes, limits::kLayerShapes));
    }
    spec.siren_init = hidden == Activation::sine;
    if (spec.siren_init && section.has("frequency")) spec.siren_frequency = hidden_parameter;
}

}  // namespace kiln::detail
