// Takes blocks of rows forward through a model, and their gradients back to its features and inputs.
#pragma once

#include "reference/block.hpp"

#include <utility>

namespace kiln::detail::reference {

/// Adds the sum over `rows` of the outer products of `dz` and `inputs` to a row-major matrix.
template <class T>
void add_outer_products(std::span<const Column<T>> dz, std::span<const Column<T>> inputs, int rows, Real<T>* matrix) {
    Column<T> tile[kBlockRows<T>] = {};  // A few of the inputs, transposed.
    for (std::size_t first = 0; first < inputs.size(); first += kBlockRows<T>) {
        const std::size_t cols = std::min<std::size_t>(kBlockRows<T>, inputs.size() - first);
        for (std::size_t col = 0; col < cols; ++col) {
            for (int row = 0; row < rows; ++row) tile[row][col] = inputs[first + col][row];
        }
        for (std::size_t neuron = 0; neuron < dz.size(); ++neuron) {
            const Column<T> sums = combine(tile, rows, dz[neuron].data(), 1);
            Real<T>* out = matrix + neuron * inputs.size() + first;
            for (std::size_t col = 0; col < cols; ++col) out[col] += result_of(sums[col]);
        }
    }
}

/// One thread's working memory, with its own sums of the network's gradients.
template <class T>
class BackwardWorker {
public:
    /// `n_weights` is all of the network's parameters, or 0 to leave their gradients out.
    BackwardWorker(const ForwardPass& pass, std::int64_t n_weights)
        : pass_(pass), block_(pass), network_gradients_(n_weights) {}

    /// Takes a block back to its features. They are left alone unless `to_features`.
    ///
    /// `start(row, outputs, dy)` fills a row's output gradients, and returns its loss.
    template <class Start>
    void run_network(std::int64_t first_row, int rows, bool to_features, const Start& start) {
        const Spec& spec = pass_.spec;
        block_.evaluate(first_row, rows);
        dy_.assign(spec.n_outputs, {});
        row_dy_.resize(spec.n_outputs);
        for (int place = 0; place < rows; ++place) {
            loss_ += start(first_row + place, gather(block_.output(), place), std::span(row_dy_));
            is_silent_[place] = is_all_zeros(std::span(row_dy_));
            if (is_silent_[place]) block_.mute(place);
            for (int col = 0; col < spec.n_outputs; ++col) {
                // A sum that is not finite spoils the gradient too.
                const T poison =
                    spec.layers.empty() ? 0 : block_.sums_of(spec.layers.size() - 1)[col][place] * Real<T>(0);
                dy_[col][place] = row_dy_[col] + poison;
            }
        }

        skipped_dy_.clear();
        for (std::size_t i = spec.layers.size(); i-- > 0;) {
            const Layer& layer = spec.layers[i];
            for (int neuron = 0; neuron < layer.outputs; ++neuron) {
                multiply_by_slope<T>(layer, block_.sums_of(i)[neuron], dy_[neuron]);
            }
            if (!network_gradients_.empty()) add_layer_gradients(i, rows);
            if (i == 0 && !to_features) return;
            go_through_matrix(layer);
        }
        add_columns(skipped_dy_, dy_);
    }

    /// Takes one row of that block through the encoding. Gives its input gradient, or nothing unless `to_inputs`.
    std::span<const T> run_encoding(int place, std::int64_t row, bool to_inputs, T* grid_columns) {
        input_gradient_.assign(to_inputs ? pass_.spec.n_inputs : 0, 0);
        EncodingGradients<T> gradients{to_inputs ? input_gradient_.data() : nullptr, grid_columns};
        // A row with no gradient adds nothing, whatever its input, so any other input will do.
        const Sample sample = is_silent_[place] ? block_.sample_at_origin() : block_.sample(row);
        encode_backward(pass_.spec.encoding, sample, gather(dy_, place).data(), gradients);
        return input_gradient_;
    }

    void move_network_gradients_to(std::span<Real<T>> total) {
        for (std::size_t i = 0; i < network_gradients_.size(); ++i) total[i] += std::exchange(network_gradients_[i], 0);
    }

    [[nodiscard]] double loss() const { return loss_; }

private:
    static void add_columns(std::span<const Column<T>> terms, std::span<Column<T>> sums) {
        for (std::size_t col = 0; col < terms.size(); ++col) {
            for (int row = 0; row < kBlockRows<T>; ++row) sums[col][row] += terms[col][row];
        }
    }

    std::span<const T> gather(const std::vector<Column<T>>& columns, int place) {
        row_.resize(columns.size());
        for (std::size_t col = 0; col < columns.size(); ++col) row_[col] = columns[col][place];
        return row_;
    }

    void add_layer_gradients(std::size_t index, int rows) {
        const Layer& layer = pass_.spec.layers[index];
        add_outer_products<T>(dy_, block_.input_of(index), rows, network_gradients_.data() + layer.param_offset);
        for (int neuron = 0; layer.bias && neuron < layer.outputs; ++neuron) {
            Real<T> sum = 0;
            for (int row = 0; row < rows; ++row) sum += result_of(dy_[neuron][row]);
            network_gradients_[layer.bias_offset + neuron] += sum;
        }
    }

    void go_through_matrix(const Layer& layer) {
        next_dy_.resize(layer.inputs);
        const float* weights = pass_.network() + layer.param_offset;
        for (int col = 0; col < layer.inputs; ++col) {
            next_dy_[col] = combine(dy_.data(), layer.outputs, weights + col, layer.inputs);
        }
        if (layer.skip_inputs > 0) {
            skipped_dy_.resize(layer.skip_inputs);
            add_columns(std::span(next_dy_).first(layer.skip_inputs), skipped_dy_);
        }
        dy_.assign(next_dy_.begin() + layer.skip_inputs, next_dy_.end());
    }

    const ForwardPass& pass_;
    Block<T> block_;
    std::vector<Real<T>> network_gradients_;
    std::vector<T> input_gradient_;
    std::vector<T> row_;
    std::vector<T> row_dy_;
    std::vector<Column<T>> dy_;
    std::vector<Column<T>> next_dy_;
    std::vector<Column<T>> skipped_dy_;  ///< What skip connections hand back to the features.
    std::array<bool, kBlockRows<T>> is_silent_ = {};
    double loss_ = 0;
};

}  // namespace kiln::detail::reference
