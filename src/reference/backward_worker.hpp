// Takes blocks of rows forward through a model, and their gradients back to its features and inputs.
#pragma once

#include "reference/block.hpp"
#include "reference/table_gradients.hpp"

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
    /// `n_weights` is all of the networks' parameters, or 0 to leave their gradients out.
    BackwardWorker(const ForwardPass& pass, TableGradients<T>& tables, std::int64_t n_weights, bool to_inputs)
        : pass_(pass),
          tables_(tables),
          to_inputs_(to_inputs),
          block_(pass),
          network_gradients_(n_weights),
          of_nodes_(pass.model.nodes.size()) {}

    /// `start(row, outputs, dy)` fills a row's output gradients, and returns its loss.
    template <class Start>
    void run(std::int64_t first_row, int rows, const Start& start) {
        const ModelGraph& model = pass_.model;
        block_.evaluate(first_row, rows);
        for (std::size_t node = 0; node < model.nodes.size(); ++node)
            of_nodes_[node].assign(model.nodes[node].width, {});
        row_dy_.resize(model.n_outputs);
        for (int place = 0; place < rows; ++place) {
            loss_ += start(pass_.row_at(first_row + place), block_.outputs(place), std::span(row_dy_));
            add_to_nodes(model.outputs, row_dy_, place);
        }
        for (auto step = pass_.steps.rbegin(); step != pass_.steps.rend(); ++step) run_step(*step, first_row, rows);
    }

    [[nodiscard]] const Column<T>& input_gradient(int col) const {
        std::size_t node = 0;
        while (col >= pass_.model.nodes[node].width) col -= pass_.model.nodes[node++].width;
        return of_nodes_[node][col];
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

    void add_to_nodes(const Slices& slices, const std::vector<T>& terms, int place) {
        auto term = terms.begin();
        for (const Slice& slice : slices) {
            for (int col = slice.first; col < slice.first + slice.count; ++col)
                of_nodes_[slice.node][col][place] += *term++;
        }
    }

    void run_step(const Step& step, std::int64_t first_row, int rows) {
        const auto is_inner = [&](const Slice& slice) { return !pass_.model.nodes[slice.node].is_input(); };
        const bool to_inputs = to_inputs_ || std::ranges::any_of(step.inputs, is_inner);
        const bool to_features = to_inputs || tables_.serves(step);
        dy_ = of_nodes_[step.node];
        std::array<bool, kBlockRows<T>> is_silent = {};
        for (int place = 0; place < rows; ++place) {
            is_silent[place] = is_all_zeros(gather(dy_, place));
            if (is_silent[place]) block_.of(step).mute(place);
        }
        if (!step.layers.empty()) run_layers(step, rows, to_features);

        for (int place = 0; to_features && place < rows; ++place) {
            // A row with no gradient adds nothing, whatever its input, so any other input will do.
            const Sample sample = is_silent[place] ? block_.sample_at_origin(step) : block_.sample(step, place);
            row_dx_.assign(sample.inputs.size(), 0);
            EncodingGradients<T> gradients{to_inputs ? row_dx_.data() : nullptr,
                                           tables_.open(step, first_row + place, sample.inputs)};
            encode_backward(step.encoding, sample, gather(dy_, place).data(), gradients);
            if (to_inputs) add_to_nodes(step.inputs, row_dx_, place);
        }
    }

    /// Takes `dy_` from an MLP's outputs back to its features, unless those need none.
    void run_layers(const Step& step, int rows, bool to_features) {
        const StepValues<T>& values = block_.of(step);
        for (std::size_t col = 0; col < dy_.size(); ++col) {
            // A sum that is not finite spoils the gradient too.
            for (int place = 0; place < rows; ++place)
                dy_[col][place] += values.sums_of(step.layers.back())[col][place] * Real<T>(0);
        }
        skipped_dy_.clear();
        for (auto layer = step.layers.rbegin(); layer != step.layers.rend(); ++layer) {
            for (int neuron = 0; neuron < layer->outputs; ++neuron)
                layer->activation.multiply_by_slope<T>(values.sums_of(*layer)[neuron], dy_[neuron]);
            if (!network_gradients_.empty() && !layer->is_frozen)
                add_layer_gradients(*layer, values.input_of(*layer), rows);
            if (layer->is_first() && !to_features) return;
            go_through_matrix(*layer);
        }
        add_columns(skipped_dy_, dy_);
    }

    std::span<const T> gather(const Columns<T>& columns, int place) {
        row_.resize(columns.size());
        for (std::size_t col = 0; col < columns.size(); ++col) row_[col] = columns[col][place];
        return row_;
    }

    void add_layer_gradients(const Layer& layer, const Columns<T>& inputs, int rows) {
        add_outer_products<T>(dy_, inputs, rows, network_gradients_.data() + layer.param_offset);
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
    TableGradients<T>& tables_;
    bool to_inputs_;
    Block<T> block_;
    std::vector<Real<T>> network_gradients_;
    std::vector<Columns<T>> of_nodes_;  ///< The gradient of each node's value.
    std::vector<T> row_dx_;
    std::vector<T> row_;
    std::vector<T> row_dy_;
    Columns<T> dy_;
    Columns<T> next_dy_;
    Columns<T> skipped_dy_;  ///< What skip connections hand back to the features.
    double loss_ = 0;
};

}  // namespace kiln::detail::reference
