#include "ops/layer_weights.hpp"

#include "base/fail.hpp"
#include "ops/padding.hpp"

#include <algorithm>
#include <optional>

namespace kiln::detail {
namespace {

struct BiasColumn {
    int index = 0;
    float value = 0;
};

/// The columns of a stored matrix by what they meet. Those that meet zeros are in neither list.
struct Columns {
    std::vector<int> inputs;
    std::vector<BiasColumn> bias;

    [[nodiscard]] float bias_of(std::span<const float> row, float own_bias) const {
        double sum = own_bias;
        for (const BiasColumn& column : bias) sum += double{row[column.index]} * column.value;
        return static_cast<float>(sum);
    }
};

const Layer& layer_at(const ModelGraph& model, int index) {
    if (model.has_instances())
        fail(ErrorKind::argument, "each instance has its own layers; reach them as blocks, by name");
    if (index < 0 || index >= std::ssize(model.layers)) {
        fail(ErrorKind::argument, "there is no layer {}: the model has {} layers, counted from 0", index,
             model.layers.size());
    }
    return model.layers[index];
}

Columns columns_of(const ModelGraph& model, const Layer& layer) {
    std::size_t node = 0;
    while (model.layers_of(node).data() != &layer - layer.depth) ++node;
    const Constants constants = constant_inputs(model.features_of(node).encoding, layer);
    Columns columns;
    for (int col = 0; col < layer.inputs; ++col) {
        const std::optional<float>& constant = constants[col];
        if (!constant) {
            columns.inputs.push_back(col);
        } else if (*constant != 0) {
            columns.bias.push_back({col, *constant});
        }
    }
    return columns;
}

void check_fits(int index, const Layer& layer, const Columns& columns, const LayerWeights& given) {
    const int outputs = layer.outputs;
    if (given.outputs != outputs || given.inputs != std::ssize(columns.inputs)) {
        fail(ErrorKind::argument, "layer {}: expected {} outputs by {} inputs, got {} by {}", index, outputs,
             columns.inputs.size(), given.outputs, given.inputs);
    }
    if (given.weights.size() != outputs * columns.inputs.size()) {
        fail(ErrorKind::argument, "layer {}: expected {} weights, got {}", index, outputs * columns.inputs.size(),
             given.weights.size());
    }
    if (!given.bias.empty() && std::ssize(given.bias) != outputs) {
        fail(ErrorKind::argument, "layer {}: expected a bias of {} values or none, got {}", index, outputs,
             given.bias.size());
    }
    if (!layer.bias && columns.bias.empty() && std::ranges::any_of(given.bias, [](float b) { return b != 0; })) {
        fail(ErrorKind::argument, R"(layer {} cannot hold a bias: give the network "bias": true)", index);
    }
}

}  // namespace

LayerWeights read_layer(const ModelGraph& model, int index, std::span<const float> params) {
    const Layer& layer = layer_at(model, index);
    const Columns columns = columns_of(model, layer);
    LayerWeights result{layer.outputs, static_cast<int>(columns.inputs.size())};
    for (int output = 0; output < layer.outputs; ++output) {
        const auto row = params.subspan(layer.param_offset + std::int64_t{output} * layer.inputs, layer.inputs);
        for (const int col : columns.inputs) result.weights.push_back(row[col]);
        if (!layer.bias && columns.bias.empty()) continue;
        result.bias.push_back(columns.bias_of(row, layer.bias ? params[layer.bias_offset + output] : 0));
    }
    return result;
}

void write_layer(const ModelGraph& model, int index, const LayerWeights& weights, std::span<float> params) {
    const Layer& layer = layer_at(model, index);
    const Columns columns = columns_of(model, layer);
    check_fits(index, layer, columns, weights);
    auto next = weights.weights.begin();
    for (int output = 0; output < layer.outputs; ++output) {
        const auto row = params.subspan(layer.param_offset + std::int64_t{output} * layer.inputs, layer.inputs);
        for (const int col : columns.inputs) row[col] = *next++;
        const float bias = weights.bias.empty() ? 0 : weights.bias[output];
        if (bias == columns.bias_of(row, layer.bias ? params[layer.bias_offset + output] : 0)) continue;
        for (const BiasColumn& column : columns.bias) row[column.index] = 0;
        if (layer.bias) {
            params[layer.bias_offset + output] = bias;
        } else {
            row[columns.bias.front().index] = bias / columns.bias.front().value;
        }
    }
}

}  // namespace kiln::detail
