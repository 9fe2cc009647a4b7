// A model run forward on a few rows at once.
#pragma once

#include "base/integers.hpp"
#include "reference/activation.hpp"
#include "reference/encode.hpp"
#include "reference/rows.hpp"

#include <array>
#include <limits>
#include <memory>
#include <span>
#include <vector>

namespace kiln::detail::reference {

/// Rows evaluated together. One neuron's sums over them fill eight 128-bit registers.
template <class T>
inline constexpr int kBlockRows = 128 / sizeof(T);

/// One value for each row of a block. Loops over it vectorise with no sum reordered.
template <class T>
using Column = std::array<T, kBlockRows<T>>;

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

/// A model, and the rows to run it on.
struct ForwardPass {
    const Spec& spec;
    std::span<const float> params;
    ConstView input;
    float max_level = std::numeric_limits<float>::infinity();
    const float* row_max_level = nullptr;
    ConstView direction = {};  ///< In which the inputs move, for a pass on dual numbers.
    /// The network's parameters in the range of fp16, if tables and activations are to have that range too.
    std::shared_ptr<const std::vector<float>> half_range_network = nullptr;

    /// For the cpu device, on which a model must not work unless it would on a GPU.
    [[nodiscard]] ForwardPass in_model_range() const {
        if (spec.precision != Precision::fp16) return *this;
        std::vector<float> stored(params.begin(), params.begin() + n_network_params(spec));
        for (float& value : stored) value = in_half_range(value);
        ForwardPass limited = *this;
        limited.half_range_network = std::make_shared<const std::vector<float>>(std::move(stored));
        return limited;
    }

    [[nodiscard]] bool has_half_range() const { return half_range_network != nullptr; }
    [[nodiscard]] const float* network() const { return has_half_range() ? half_range_network->data() : params.data(); }

    [[nodiscard]] Coordinate coordinate(std::int64_t row, int col) const {
        const Coordinate given{load(input, row, col), direction.data != nullptr ? load(direction, row, col) : 0};
        const InputRange range = range_of(col);
        // Arithmetic could change the bits of a fixed-point position.
        if (range.is_unit()) return given;
        return {(given.value - range.low) * range.scale(), given.direction * range.scale()};
    }

    [[nodiscard]] InputRange range_of(int col) const {
        return spec.input_ranges.empty() ? InputRange{} : spec.input_ranges[col];
    }

    [[nodiscard]] float max_level_of(std::int64_t row) const {
        return row_max_level != nullptr ? row_max_level[row] : max_level;
    }
};

/// One thread's working memory. It keeps every layer's values, for a backward pass to read.
template <class T>
class Block {
public:
    explicit Block(const ForwardPass& pass)
        : pass_(pass), inputs_(pass.spec.n_inputs), features_(pass.spec.encoding.width) {
        values_.emplace_back(features_.size());
        for (const Layer& layer : pass.spec.layers) {
            joined_.emplace_back(layer.skip_inputs > 0 ? layer.inputs : 0);
            sums_.emplace_back(layer.outputs);
            values_.emplace_back(layer.outputs);
        }
    }

    void evaluate(std::int64_t first_row, int rows) {
        const Spec& spec = pass_.spec;
        for (int row = 0; row < rows; ++row) {
            encode(spec.encoding, sample(first_row + row), features_.data());
            for (int col = 0; col < spec.encoding.width; ++col) values_[0][col][row] = features_[col];
        }
        for (std::size_t i = 0; i < spec.layers.size(); ++i) evaluate_layer(i);
    }

    /// It holds until the next call.
    Sample sample(std::int64_t row) {
        for (int col = 0; col < pass_.spec.n_inputs; ++col) inputs_[col] = pass_.coordinate(row, col);
        return {inputs_, pass_.params, pass_.max_level_of(row), pass_.has_half_range()};
    }

    Sample sample_at_origin() {
        std::ranges::fill(inputs_, Coordinate{});
        return {inputs_, pass_.params};
    }

    /// Forgets all that a row gave, NaN included.
    void mute(int place) {
        for (auto* layers : {&joined_, &sums_, &values_}) {
            for (std::vector<Column<T>>& columns : *layers) {
                for (Column<T>& column : columns) column[place] = 0;
            }
        }
    }

    [[nodiscard]] const std::vector<Column<T>>& features() const { return values_.front(); }
    [[nodiscard]] const std::vector<Column<T>>& input_of(std::size_t layer) const {
        return joined_[layer].empty() ? values_[layer] : joined_[layer];
    }
    [[nodiscard]] const std::vector<Column<T>>& sums_of(std::size_t layer) const { return sums_[layer]; }
    [[nodiscard]] const std::vector<Column<T>>& output_of(std::size_t layer) const { return values_[layer + 1]; }
    [[nodiscard]] const std::vector<Column<T>>& output() const { return values_.back(); }

private:
    static void limit_range(std::vector<Column<T>>& columns) {
        for (Column<T>& column : columns) {
            for (T& number : column)
                number = changing<T>(in_half_range(static_cast<float>(value_of(number))), result_of(number));
        }
    }

    void evaluate_layer(std::size_t i) {
        const Layer& layer = pass_.spec.layers[i];
        if (pass_.has_half_range()) limit_range(values_[i]);
        if (layer.skip_inputs > 0) {
            std::ranges::copy(values_[i], std::ranges::copy(features(), joined_[i].begin()).out);
        }
        const float* weights = pass_.network() + layer.param_offset;
        for (int neuron = 0; neuron < layer.outputs; ++neuron, weights += layer.inputs) {
            Column<T>& sums = sums_[i][neuron];
            sums = combine(input_of(i).data(), layer.inputs, weights, 1);
            if (layer.bias) {
                for (T& sum : sums) sum += pass_.network()[layer.bias_offset + neuron];
            }
            values_[i + 1][neuron] = sums;
            activate<T>(layer, values_[i + 1][neuron]);
        }
    }

    ForwardPass pass_;
    std::vector<Coordinate> inputs_;
    std::vector<T> features_;
    std::vector<std::vector<Column<T>>> joined_;  ///< The input of each layer that has a skip connection.
    std::vector<std::vector<Column<T>>> sums_;
    std::vector<std::vector<Column<T>>> values_;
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

/// Calls `visit(block, place_in_block, row)` for every row once it is evaluated, from several threads.
template <class T, class Visit>
void evaluate_rows(const ForwardPass& pass, const Visit& visit) {
    const int threads = threads_for(divide_up(pass.input.rows, kTaskRows));
    std::vector<Block<T>> blocks(threads, Block<T>(pass));
    share_blocks<T>(0, pass.input.rows, threads, [&](int thread, std::int64_t first, int rows) {
        blocks[thread].evaluate(first, rows);
        for (int place = 0; place < rows; ++place) visit(blocks[thread], place, first + place);
    });
}

}  // namespace kiln::detail::reference
