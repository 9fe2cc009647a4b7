// A model run forward on a few rows at once.
#pragma once

#include "base/integers.hpp"
#include "ops/encode.hpp"
#include "reference/forward_pass.hpp"

#include <array>
#include <span>
#include <vector>

namespace kiln::detail::reference {

/// Rows evaluated together. One neuron's sums over them fill eight 128-bit registers.
template <class T>
inline constexpr int kBlockRows = 128 / sizeof(T);

/// One value for each row of a block. Loops over it vectorise with no sum reordered.
template <class T>
using Column = std::array<T, kBlockRows<T>>;

template <class T>
using Columns = std::vector<Column<T>>;

/// The sum of `columns[i] * factors[i * stride]`.
template <class T, class Factor>
Column<T> combine(const Column<T>* columns, int count, const Factor* factors, std::ptrdiff_t stride) {
    T sums[kBlockRows<T>] = {};
    for (int i = 0; i < count; ++i) {
        const Factor factor = factors[i * stride];
        const T* column = columns[i].data();
        for (int row = 0; row < kBlockRows<T>; ++row) sums[row] += factor * column[row];
    }
    return std::to_array(sums);
}

/// What one step works out. It keeps every layer's values, for a backward pass to read.
template <class T>
class StepValues {
public:
    StepValues() = default;

    explicit StepValues(const Step& step) {
        values_.emplace_back(step.encoding.width);
        for (const Layer& layer : step.layers) {
            joined_.emplace_back(layer.skip_inputs > 0 ? layer.inputs : 0);
            sums_.emplace_back(layer.outputs);
            values_.emplace_back(layer.outputs);
        }
    }

    void set_features(int place, std::span<const T> features) {
        for (std::size_t col = 0; col < values_[0].size(); ++col) values_[0][col][place] = features[col];
    }

    void evaluate(const Layer& layer, const ForwardPass& pass) {
        const auto i = static_cast<std::size_t>(layer.depth);
        if (pass.has_half_range()) limit_range(values_[i]);
        if (layer.skip_inputs > 0) {
            std::ranges::copy(values_[i], std::ranges::copy(features(), joined_[i].begin()).out);
        }
        const float* weights = pass.network() + layer.param_offset;
        for (int neuron = 0; neuron < layer.outputs; ++neuron, weights += layer.inputs) {
            Column<T>& sums = sums_[i][neuron];
            sums = combine(input_of(layer).data(), layer.inputs, weights, 1);
            if (layer.bias) {
                for (T& sum : sums) sum += pass.network()[layer.bias_offset + neuron];
            }
            values_[i + 1][neuron] = sums;
            layer.activation.apply<T>(values_[i + 1][neuron]);
        }
    }

    /// Forgets all that a row gave, NaN included.
    void mute(int place) {
        for (auto* layers : {&joined_, &sums_, &values_}) {
            for (Columns<T>& columns : *layers) {
                for (Column<T>& column : columns) column[place] = 0;
            }
        }
    }

    [[nodiscard]] const Columns<T>& features() const { return values_.front(); }
    [[nodiscard]] const Columns<T>& input_of(const Layer& layer) const {
        return (layer.skip_inputs > 0 ? joined_ : values_)[layer.depth];
    }
    [[nodiscard]] const Columns<T>& sums_of(const Layer& layer) const { return sums_[layer.depth]; }
    [[nodiscard]] const Columns<T>& output_of(const Layer& layer) const { return values_[layer.depth + 1]; }
    [[nodiscard]] const Columns<T>& output() const { return values_.back(); }

private:
    static void limit_range(Columns<T>& columns) {
        for (Column<T>& column : columns) {
            for (T& number : column)
                number = changing<T>(in_half_range(static_cast<float>(value_of(number))), result_of(number));
        }
    }

    std::vector<Columns<T>> joined_;  ///< The input of each layer that has a skip connection.
    std::vector<Columns<T>> sums_;
    std::vector<Columns<T>> values_;
};

/// One thread's working memory.
template <class T>
class Block {
public:
    explicit Block(const ForwardPass& pass) : pass_(pass), nodes_(pass.model.nodes.size()) {
        for (const Step& step : pass.steps) nodes_[step.node] = StepValues<T>(step);
    }

    void evaluate(std::int64_t first_row, int rows) {
        first_row_ = first_row;
        for (const Step& step : pass_.steps) {
            features_.resize(step.encoding.width);
            for (int place = 0; place < rows; ++place) {
                encode(step.encoding, sample(step, place), features_.data());
                nodes_[step.node].set_features(place, features_);
            }
            for (const Layer& layer : step.layers) nodes_[step.node].evaluate(layer, pass_);
        }
    }

    /// It holds until the next call.
    Sample sample(const Step& step, int place) {
        inputs_.clear();
        for (const Slice& slice : step.inputs) {
            const bool is_input = pass_.model.nodes[slice.node].is_input();
            const int first = is_input ? pass_.model.input_column(slice) : slice.first;
            for (int col = first; col < first + slice.count; ++col) {
                inputs_.push_back(is_input ? pass_.coordinate(first_row_ + place, col)
                                           : Coordinate::of(nodes_[slice.node].output()[col][place]));
            }
        }
        return {inputs_, pass_.params, pass_.max_level_of(first_row_ + place), pass_.has_half_range(),
                pass_.level_weights};
    }

    Sample sample_at_origin(const Step& step) {
        inputs_.assign(width_of(step.inputs), {});
        return {inputs_, pass_.params};
    }

    [[nodiscard]] StepValues<T>& of(const Step& step) { return nodes_[step.node]; }
    [[nodiscard]] const StepValues<T>& of(const Step& step) const { return nodes_[step.node]; }

    /// One row of the model's outputs. It holds until the next call.
    std::span<const T> outputs(int place) {
        features_.clear();
        for (const Slice& slice : pass_.model.outputs) {
            for (int col = slice.first; col < slice.first + slice.count; ++col)
                features_.push_back(nodes_[slice.node].output()[col][place]);
        }
        return features_;
    }

private:
    const ForwardPass& pass_;
    std::int64_t first_row_ = 0;
    std::vector<Coordinate> inputs_;
    std::vector<T> features_;
    std::vector<StepValues<T>> nodes_;
};

/// Shares the rows from `begin` to `end` among threads, calling `work(thread, first_row, rows)` for each block.
template <class T, class Work>
void share_blocks(std::int64_t begin, std::int64_t end, int threads, const Work& work) {
    share_tasks(divide_up(end - begin, kTaskRows), threads, [&](int thread, std::int64_t task) {
        const std::int64_t task_end = std::min(begin + (task + 1) * kTaskRows, end);
        for (std::int64_t first = begin + task * kTaskRows; first < task_end; first += kBlockRows<T>) {
            work(thread, first, static_cast<int>(std::min<std::int64_t>(kBlockRows<T>, task_end - first)));
        }
    });
}

/// Calls `visit(block, place_in_block, row)` for every row once it is evaluated, from several threads, or
/// `give_up(row, value)` as `ForwardPass::for_each_instance` does.
template <class T, class Visit, class GiveUp>
void evaluate_rows(const ForwardPass& whole, const Visit& visit, const GiveUp& give_up) {
    const auto run = [&](const ForwardPass& pass, std::int64_t /*first_param*/) {
        const int threads = threads_for(divide_up(pass.rows(), kTaskRows));
        std::vector<Block<T>> blocks(threads, Block<T>(pass));
        share_blocks<T>(0, pass.rows(), threads, [&](int thread, std::int64_t first, int rows) {
            blocks[thread].evaluate(first, rows);
            for (int place = 0; place < rows; ++place) visit(blocks[thread], place, pass.row_at(first + place));
        });
    };
    whole.for_each_instance(nullptr, run, give_up);
}

}  // namespace kiln::detail::reference
