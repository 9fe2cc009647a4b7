#pragma once

#include "ops/model_graph.hpp"
#include "reference/rows.hpp"

#include <functional>
#include <limits>
#include <map>
#include <span>
#include <vector>

namespace kiln::detail::reference {

/// A node whose value is needed: its features, and then its layers if it is an MLP.
struct Step : Features {
    std::size_t node = 0;
    std::span<const Layer> layers;
};

/// In node order. An encoding that only MLPs read, each as its whole input, is their features and no step.
std::vector<Step> steps_of(const ModelGraph& model);

struct RowsByInstance {
    std::map<int, std::vector<std::int64_t>> of_instances;
    std::vector<std::int64_t> invalid;  ///< Their index names none.
    std::vector<std::int64_t> ignored;  ///< Their weight is 0.

    RowsByInstance(const ModelGraph& model, const ConstView& input, const float* row_weights);
};

/// A model, and the rows to run it on.
struct ForwardPass {
    const ModelGraph& model;
    std::span<const float> params;
    ConstView input;
    float max_level = std::numeric_limits<float>::infinity();
    const float* row_max_level = nullptr;
    const float* level_weights = nullptr;
    ConstView direction = {};  ///< In which the inputs move, for a pass on dual numbers.
    std::vector<Step> steps = steps_of(model);
    std::span<const std::int64_t> own_rows = {};  ///< Of one instance, whose `params` it then has. Otherwise all count.
    /// The networks' parameters in the range of fp16, if tables and activations are to have that range too.
    std::optional<std::vector<float>> half_range_network = {};

    /// For the cpu device, on which a model must not work unless it would on a GPU.
    void keep_to_model_range();
    /// Calls `run(pass, first_param)` with a pass for each instance that has rows, and `give_up(row, value)` for the
    /// other rows: NaN for an index that is not valid, and 0 for a weight of 0.
    void for_each_instance(const float* row_weights, const std::function<void(const ForwardPass&, std::int64_t)>& run,
                           const std::function<void(std::int64_t, float)>& give_up) const;

    [[nodiscard]] std::int64_t rows() const { return own_rows.empty() ? input.rows : std::ssize(own_rows); }
    /// From one of its own rows, by which the functions below go, to one of the views'.
    [[nodiscard]] std::int64_t row_at(std::int64_t row) const { return own_rows.empty() ? row : own_rows[row]; }

    [[nodiscard]] bool has_half_range() const { return half_range_network.has_value(); }
    [[nodiscard]] const float* network() const { return has_half_range() ? half_range_network->data() : params.data(); }

    [[nodiscard]] Coordinate coordinate(std::int64_t row, int col) const {
        const float value = load(input, row_at(row), col);
        const float rate = direction.data != nullptr ? load(direction, row_at(row), col) : 0;
        const InputRange range = range_of(col);
        // Arithmetic could change the bits of a fixed-point position.
        if (range.is_unit()) return {value, rate};
        return {(value - range.low) * range.scale(), rate * range.scale()};
    }

    [[nodiscard]] InputRange range_of(int col) const {
        return model.input_ranges.empty() ? InputRange{} : model.input_ranges[col];
    }

    [[nodiscard]] float max_level_of(std::int64_t row) const {
        return row_max_level != nullptr ? row_max_level[row_at(row)] : max_level;
    }
};

}  // namespace kiln::detail::reference
