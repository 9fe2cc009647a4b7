#include "config/layer_weights.hpp"

#include "base/fail.hpp"
#include "config/padding.hpp"

#include <algorithm>
#include <optional>

namespace kiln::detail {
namespace {

/// For each column, the value that it holds whatever the input, if it is padding.
using Constants = std::vector<std::optional<float>>;

Constants constants_of(const Encoding& encoding) {
    const auto* composite = std::get_if<Composite>(&encoding.kind);
    if (composite == nullptr) {
        Constants columns(encoding.width);
        std::fill_n(columns.begin() + first_padding_column(encoding), encoding.padding, padding_value(encoding));
        return columns;
    }
    Constants columns;
    for (const Encoding& part : composite->parts) {
        const Constants more = constants_of(part);
        if (composite->reduction == Reduction::concatenation || columns.empty()) {
            columns.insert(columns.end(), more.begin(), more.end());
            continue;
        }
        for (std::size_t i = 0; i < columns.size(); ++i) {
            std::optional<float>& column = columns[i];
            const std::optional<float>& term = more[i];
            if (column && term) {
                column = composite->reduction == Reduction::sum ? *column + *term : *column * *term;
            } else {
                column.reset();
            }
        }
    }
    return columns;
}

struct BiasColumn {
    int index = 0;
    float value = 0;
};

/// The columns of a stored matrix by what they meet. Those that meet zeros are in neither list.
struct Columns {
    std::vector<int> inputs;
    std::vector<BiasColumn> bias;

    [[nodiscard]] float bias_of(std::span<const float> row) const {
        double sum = 0;
        for (const BiasColumn& column : bias) sum += double{row[column.index]} * column.value;
        return static_cast<float>(sum);
    }
};

Columns columns_of(const Spec& spec, int index, std::size_t matrix_size) {
    const Layer& layer = layer_at(spec, index);
    const std::size_t stored = static_cast<std::size_t>(layer.stored_outputs) * layer.inputs;
    if (matrix_size != stored)
        fail(ErrorKind::argument, "layer {} stores {} weights, not {}", index, stored, matrix_size);

    const Constants constants = index == 0 ? constants_of(spec.encoding) : Constants(layer.inputs);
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

void check_fits(int index, int outputs, const Columns& columns, const LayerWeights& given) {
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
    if (columns.bias.empty() && std::any_of(given.bias.begin(), given.bias.end(), [](float b) { return b != 0; })) {
        fail(ErrorKind::argument, "layer {} cannot hold a bias: only a first layer whose input is padded with ones can",
             index);
    }
}

}  // namespace

const Layer& layer_at(const Spec& spec, int index) {
    if (index < 0 || index >= std::ssize(spec.layers)) {
        fail(ErrorKind::argument, "there is no layer {}: the model has {} layers, counted from 0", index,
             spec.layers.size());
    }
    return spec.layers[index];
}

LayerWeights read_layer(const Spec& spec, int index, std::span<const float> matrix) {
    const Columns columns = columns_of(spec, index, matrix.size());
    const Layer& layer = spec.layers[index];
    LayerWeights result{layer.outputs, static_cast<int>(columns.inputs.size())};
    for (int output = 0; output < layer.outputs; ++output) {
        const auto row = matrix.subspan(static_cast<std::size_t>(output) * layer.inputs, layer.inputs);
        for (const int col : columns.inputs) result.weights.push_back(row[col]);
        if (!columns.bias.empty()) result.bias.push_back(columns.bias_of(row));
    }
    return result;
}

void write_layer(const Spec& spec, int index, const LayerWeights& weights, std::span<float> matrix) {
    const Columns columns = columns_of(spec, index, matrix.size());
    const Layer& layer = spec.layers[index];
    check_fits(index, layer.outputs, columns, weights);
    auto next = weights.weights.begin();
    for (int output = 0; output < layer.outputs; ++output) {
        const auto row = matrix.subspan(static_cast<std::size_t>(output) * layer.inputs, layer.inputs);
        for (const int col : columns.inputs) row[col] = *next++;
        const float bias = weights.bias.empty() ? 0 : weights.bias[output];
        if (bias == columns.bias_of(row)) continue;
        for (const BiasColumn& column : columns.bias) row[column.index] = 0;
        row[columns.bias.front().index] = bias / columns.bias.front().value;
    }
}

}  // namespace kiln::detail
