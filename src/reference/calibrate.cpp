#include "reference/calibrate.hpp"

#include "base/integers.hpp"
#include "reference/check_case.hpp"
#include "reference/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <numeric>

namespace kiln::detail::reference {
namespace {

struct Statistics {
    double spread = 0;  ///< The root mean square distance from each column's mean.
    double size = 0;    ///< The root mean square.
    double peak = 0;
};

Statistics measure(std::span<const double> values, std::size_t columns) {
    const auto count = static_cast<double>(values.size());
    std::vector<double> means(columns);
    for (std::size_t i = 0; i < values.size(); ++i) means[i % columns] += values[i] * double(columns) / count;
    Statistics result;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const double deviation = values[i] - means[i % columns];
        result.spread += deviation * deviation / count;
        result.size += values[i] * values[i] / count;
        result.peak = std::max(result.peak, std::abs(values[i]));
    }
    return {std::sqrt(result.spread), std::sqrt(result.size), result.peak};
}

/// What becomes of a value before a matrix takes it.
struct Fate {
    float steepness = 1;
    bool explodes = false;

    [[nodiscard]] Fate after(const Activation& activation) const {
        return {steepness * activation.steepness(), explodes || activation.traits().explodes};
    }

    /// The size that suits the value: 1, or the power of two that undoes the steepness.
    [[nodiscard]] float natural_size() const {
        return std::exp2(-std::round(std::log2(std::clamp(steepness, 1.0F, 0x1p13F))));
    }
};

/// By node.
std::vector<Fate> fates_of(const Spec& spec) {
    std::vector<Fate> fates(spec.nodes.size());
    for (std::size_t node = spec.nodes.size(); node-- > 0;) {
        if (spec.encoding(node) == nullptr) continue;
        for_each_leaf(*spec.encoding(node), [&](const Encoding& leaf) {
            const auto* activated = std::get_if<Activated>(&leaf.kind);
            const auto* formula = std::get_if<FormulaNode>(&leaf.kind);
            const Fate fate = activated != nullptr ? fates[node].after(activated->activation)
                                                   : Fate{fates[node].steepness * leaf.traits().steepness,
                                                          formula != nullptr && formula->formula->may_explode()};
            for (const Slice& input : columns_of(spec.nodes[node].inputs, leaf.first_input, leaf.n_inputs)) {
                Fate& worst = fates[input.node];
                worst = {std::max(worst.steepness, fate.steepness), worst.explodes || fate.explodes};
            }
        });
    }
    return fates;
}

/// The power of two that makes sums vary by about their natural size from row to row, unless that makes them large.
float choose_gain(const Statistics& sums, const Layer& layer, const Fate& fate) {
    const double peak_limit = fate.explodes ? 3 : 16;
    const double max_size = layer.activation.is<activations::Sigmoid>() ? 6 : 2;
    int exponent = 8;
    const auto too_large = [&] {
        return std::ldexp(std::max({sums.spread, sums.size / max_size, sums.peak / peak_limit}), exponent) >
               fate.natural_size();
    };
    while (exponent > -14 && too_large()) --exponent;  // Below 2^-14 the weights would not be exact in fp16.
    return std::ldexp(1.0F, exponent);
}

/// Dense rows of what an MLP's first layer takes.
std::vector<double> features_of(Spec spec, std::size_t node, std::span<const float> params, const ConstView& input) {
    Features features = spec.features_of(node);
    spec.nodes[node] = {{}, std::move(features.inputs), features.encoding.width};
    spec.operators[node] = std::move(features.encoding);
    spec.set_outputs({spec.whole(node)});
    return evaluate_exactly(spec, params, input, std::numeric_limits<float>::infinity());
}

std::vector<double> times_matrix(const Layer& layer, std::span<const float> params, std::span<const float> input) {
    std::vector<double> sums;
    for (; !input.empty(); input = input.subspan(layer.inputs)) {
        for (int neuron = 0; neuron < layer.outputs; ++neuron) {
            const auto weights = params.subspan(layer.param_offset + std::int64_t{neuron} * layer.inputs, layer.inputs);
            sums.push_back(std::inner_product(weights.begin(), weights.end(), input.begin(), 0.0, std::plus<>(),
                                              std::multiplies<double>()));
        }
    }
    return sums;
}

void draw_params(const Spec& spec, std::span<float> params, std::int64_t first, std::int64_t count, Recipe recipe,
                 float gain) {
    for (std::int64_t i = first; i < first + count; ++i)
        params[i] = exact_in_model(spec, recipe.signed_value(Recipe::kParamsStream, i)) * gain;
}

/// Draws and scales one layer, and returns what it makes of `input`. `fate` is that of its sums.
///
/// One draw of a narrow layer can be dead, or have sums that nearly cancel and so magnify rounding. Such a layer
/// takes the liveliest of several draws.
std::vector<double> calibrate_layer(const Spec& spec, const Layer& layer, const Fate& fate,
                                    std::span<const float> input, Recipe recipe, std::span<float> params) {
    const auto draw_layer = [&](Recipe drawn, float gain) {
        draw_params(spec, params, layer.param_offset, layer.matrix_size(), drawn, gain);
        if (layer.bias)
            draw_params(spec, params, layer.bias_offset, layer.stored_outputs, drawn, fate.natural_size() / 2);
    };

    struct Draw {
        Recipe recipe;
        float gain = 1;
        double liveliness = 0;
        std::vector<double> values = {};
    } best{recipe};
    for (int attempt = 0; attempt < divide_up(16, layer.outputs); ++attempt, ++recipe.seed) {
        draw_layer(recipe, 1);
        std::vector<double> values = times_matrix(layer, params, input);
        const float gain = choose_gain(measure(values, layer.outputs), layer, fate);
        for (std::size_t i = 0; i < values.size(); ++i) {
            values[i] = values[i] * gain + (layer.bias ? params[layer.bias_offset + i % layer.outputs] : 0);
        }
        layer.activation.apply(std::span(values));
        const double liveliness = measure(values, layer.outputs).spread / gain;
        if (attempt == 0 || liveliness > best.liveliness) best = {recipe, gain, liveliness, std::move(values)};
    }
    draw_layer(best.recipe, best.gain);
    return best.values;
}

std::vector<float> calibrate_one(const Spec& spec, const ConstView& sample, Recipe recipe) {
    std::vector<float> params(static_cast<std::size_t>(spec.n_params));
    draw_params(spec, params, 0, spec.n_params, recipe, 1);
    const std::vector<Fate> fates = fates_of(spec);
    for (std::size_t node = 0; node < spec.nodes.size(); ++node) {
        if (spec.mlp(node) == nullptr) continue;
        const std::vector<double> features = features_of(spec, node, params, sample);
        std::vector<double> values = features;
        for (const Layer& layer : spec.layers_of(node)) {
            const int passed_on = layer.inputs - layer.skip_inputs;
            std::vector<float> layer_input;
            for (std::int64_t row = 0; row < sample.rows; ++row) {
                std::copy_n(features.begin() + row * layer.skip_inputs, layer.skip_inputs,
                            std::back_inserter(layer_input));
                std::copy_n(values.begin() + row * passed_on, passed_on, std::back_inserter(layer_input));
            }
            const Fate fate = (layer.is_last() ? fates[node] : Fate{}).after(layer.activation);
            values = calibrate_layer(spec, layer, fate, layer_input, recipe, params);
        }
    }
    return params;
}

}  // namespace

std::vector<float> calibrate_params(const Spec& spec, const ConstView& sample, Recipe recipe) {
    if (!spec.has_instances()) return calibrate_one(spec, sample, recipe);
    // Calibrating is slow, so draws repeat. After a prime number of them, an instance in the wrong place still shows.
    constexpr int kDraws = 7;
    Spec one = spec;
    one.instance_node.reset();
    one.n_instances = 1;
    one.n_params = spec.instance_params;
    std::vector<std::vector<float>> draws;
    std::vector<float> params;
    for (int instance = 0; instance < spec.n_instances; ++instance) {
        if (instance < kDraws) draws.push_back(calibrate_one(one, sample, {recipe.seed + 101U * instance}));
        std::ranges::copy(draws[instance % kDraws], std::back_inserter(params));
    }
    return params;
}

}  // namespace kiln::detail::reference
