// After Atzmon and Lipman, "SAL: Sign Agnostic Learning of Shapes from Raw Data" (2020). Random values give a
// sphere only on average, so the last row is fitted to one.
#include "ops/geometric_init.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace kiln::detail {
namespace {

/// One of an MLP's features, which is `scale` times a column of some node, plus `offset`.
struct Axis {
    Slice source;
    float scale = 1;
    float offset = 0;
};

/// Follows a column of an encoding back through the Identity that it starts with.
std::optional<Axis> axis_of(const ModelGraph& model, const Features& features, int column) {
    const Encoding* leaf = &features.encoding;
    while (leaf->composite() != nullptr && leaf->composite()->reduction == Reduction::concatenation)
        leaf = &leaf->composite()->parts.front();
    const auto* identity = std::get_if<Identity>(&leaf->kind);
    if (identity == nullptr || identity->scale == 0 || column >= leaf->n_inputs) return {};
    const Slice source = columns_of(features.inputs, leaf->first_input + column, 1).front();
    const Encoding* inner = model.encoding(source.node);
    std::optional<Axis> axis = inner == nullptr || inner->is_computed()
                                   ? Axis{source}
                                   : axis_of(model, model.features_of(source.node), source.first);
    if (!axis) return {};
    return Axis{axis->source, identity->scale * axis->scale, identity->scale * axis->offset + identity->offset};
}

/// The first features, up to three, that come from one value.
std::vector<Axis> position_of(const ModelGraph& model, const Slices& inputs) {
    const Features features = model.mlp_features(inputs);
    std::vector<Axis> axes;
    for (int column = 0; column < 3; ++column) {
        const std::optional<Axis> axis = axis_of(model, features, column);
        if (!axis || (column > 0 && axis->source.node != axes.front().source.node)) break;
        axes.push_back(*axis);
    }
    return axes;
}

/// In the caller's units, and from the middle of where positions lie.
struct Domain {
    std::vector<Axis> axes;  ///< Each gives its feature from such a coordinate.
    float half_side = 0;     ///< Of the shortest side.
};

Domain domain_of(const ModelGraph& model, std::size_t node) {
    Domain domain{position_of(model, model.nodes[node].inputs)};
    const bool has_grid = std::ranges::any_of(
        grids_of(model), [](const Encoding* grid) { return !std::get<Grid>(grid->kind).is_embedding; });
    for (Axis& axis : domain.axes) {
        const InputRange range = model.range_of(axis.source.node, axis.source.first);
        const bool is_centred = range.is_unit() && !has_grid;
        const float half_side = is_centred ? 1 : (range.high - range.low) / 2;
        domain.half_side = domain.half_side == 0 ? half_side : std::min(domain.half_side, half_side);
        if (is_centred) continue;
        axis.offset += axis.scale / 2;
        axis.scale *= range.scale();
    }
    return domain;
}

/// The sums of a layer whose inputs start with these values, and then its activation.
std::vector<float> outputs_of(const Layer& layer, const float* params, std::span<const float> values) {
    std::vector<float> sums(params + layer.bias_offset, params + layer.bias_offset + layer.outputs);
    const float* row = params + layer.param_offset + layer.skip_inputs;
    for (float& sum : sums) {
        sum = std::inner_product(values.begin(), values.end(), row, sum);
        row += layer.inputs;
    }
    layer.activation.apply(std::span(sums));
    return sums;
}

struct Probe {
    std::vector<float> values;  ///< Of the last hidden layer.
    float distance = 0;
};

/// By Kaczmarz's method, on values less their means, which leaves the bias out of it.
void fit_distances(std::vector<Probe> probes, std::span<float> weights, float& bias) {
    constexpr int kRounds = 16;
    constexpr float kPace = 0.25F;
    const auto count = static_cast<float>(probes.size());
    Probe mean{std::vector<float>(weights.size())};
    for (const Probe& probe : probes) {
        mean.distance += probe.distance / count;
        for (std::size_t i = 0; i < weights.size(); ++i) mean.values[i] += probe.values[i] / count;
    }
    const auto dot = [](std::span<const float> a, std::span<const float> b) {
        return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
    };
    float spread = 0;
    for (Probe& probe : probes) {
        std::ranges::transform(probe.values, mean.values, probe.values.begin(), std::minus());
        spread += dot(probe.values, probe.values) / count;
    }
    for (int round = 0; round < kRounds && spread > 0; ++round) {
        for (const Probe& probe : probes) {
            const float miss = probe.distance - mean.distance - dot(probe.values, weights);
            const float pull = kPace * miss / (spread + dot(probe.values, probe.values));
            for (std::size_t i = 0; i < weights.size(); ++i) weights[i] += pull * probe.values[i];
        }
    }
    bias = mean.distance - dot(mean.values, weights);
}

/// One of `count` that cover half a sphere evenly, along a Fibonacci spiral, or half a circle.
std::array<double, 3> direction_of(int number, int count, std::size_t n_dims) {
    const double share = (number + 0.5) / count;
    if (n_dims == 1) return {1};
    if (n_dims == 2) return {std::cos(std::numbers::pi * share), std::sin(std::numbers::pi * share)};
    const double angle = 2 * std::numbers::pi * number / std::numbers::phi;
    const double across = std::sqrt(1 - share * share);
    return {across * std::cos(angle), across * std::sin(angle), share};
}

/// Each unit has a twin with the opposite weights, so that the two give the magnitude of their sum.
void start_first_layer(const Layer& layer, std::span<const Axis> axes, double length, float* params) {
    std::fill_n(params + layer.param_offset, layer.matrix_size(), 0.0F);
    for (int unit = 0; unit < layer.outputs; ++unit) {
        const auto direction = direction_of(unit / 2, (layer.outputs + 1) / 2, axes.size());
        for (std::size_t d = 0; d < axes.size(); ++d) {
            const auto weight = static_cast<float>((unit % 2 == 0 ? length : -length) * direction[d] / axes[d].scale);
            params[layer.param_offset + std::int64_t{unit} * layer.inputs + d] = weight;
            params[layer.bias_offset + unit] -= weight * axes[d].offset;
        }
    }
}

/// It mostly passes its values on, as wholly random layers would each dent the sphere.
void start_later_layer(const Layer& layer, Pcg32& random, float* params) {
    constexpr double kKept = 0.95;
    const double noise = std::sqrt((1 - kKept * kKept) * 2 / layer.outputs);
    float* weight = params + layer.param_offset;
    for (int unit = 0; unit < layer.outputs; ++unit) {
        weight = std::fill_n(weight, layer.skip_inputs, 0.0F);
        for (int value = 0; value < layer.inputs - layer.skip_inputs; ++value)
            *weight++ = static_cast<float>((value == unit ? kKept : 0) + noise * random.gaussian());
    }
}

}  // namespace

std::string geometric_problem(const ModelGraph& model, const Slices& inputs, std::span<const Layer> layers) {
    const Activation& hidden = layers.front().activation;
    if (layers.size() < 2) return "it needs a hidden layer";
    if (!layers.front().bias) return R"(it needs "bias": true)";
    if (!hidden.is<activations::ReLU>() && !hidden.is<activations::Softplus>())
        return "it needs ReLU or Softplus as the activation";
    if (!layers.back().activation.is<activations::None>()) return "a distance takes no output_activation";
    if (position_of(model, inputs).empty())
        return R"(the MLP's input must start with the position; give the encoding "include_input": true)";
    return {};
}

void start_as_sphere(const ModelGraph& model, std::size_t node, Pcg32 random, float* params) {
    constexpr int kProbes = 512;
    const std::span<const Layer> layers = model.layers_of(node);
    const std::span<const Layer> hidden = layers.first(layers.size() - 1);
    const auto [axes, half_side] = domain_of(model, node);
    const float radius = model.mlp(node)->radius > 0 ? model.mlp(node)->radius : half_side / 2;
    for (const Layer& layer : hidden.subspan(1)) start_later_layer(layer, random, params);
    // Softplus rounds its kink off, so the sphere must be large beside that.
    constexpr double kLeastReach = 16;
    const Layer& first = layers.front();
    const double usual_length = std::sqrt(2.0 * static_cast<double>(axes.size()) / first.outputs);
    const double least_length =
        first.activation.is<activations::Softplus>() ? kLeastReach / (first.activation.parameter * radius) : 0;
    const double length = std::max(usual_length, least_length);
    start_first_layer(first, axes, length, params);

    std::vector<Probe> probes(kProbes);
    for (Probe& probe : probes) {
        std::vector<float> point(axes.size());
        for (float& coordinate : point) coordinate = static_cast<float>(random.gaussian());
        const float norm = std::sqrt(std::inner_product(point.begin(), point.end(), point.begin(), 0.0F));
        probe.distance = radius * (static_cast<float>(random.next()) * 0x1p-31F - 1);
        for (std::size_t d = 0; d < axes.size(); ++d)
            probe.values.push_back(axes[d].scale * point[d] / norm * (radius + probe.distance) + axes[d].offset);
        for (const Layer& layer : hidden) probe.values = outputs_of(layer, params, probe.values);
    }
    const Layer& last = layers.back();
    const std::span<float> row(params + last.param_offset, last.inputs);
    const std::span<float> weights = row.subspan(last.skip_inputs);
    std::ranges::fill(row, 0.0F);
    std::ranges::fill(weights, static_cast<float>(usual_length / length *
                                                  std::sqrt(std::numbers::pi / static_cast<double>(weights.size()))));
    fit_distances(std::move(probes), weights, params[last.bias_offset]);
}

}  // namespace kiln::detail
