// How a model's values flow. What each node computes is in ops/.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail {

/// Some columns of a node's value.
struct Slice {
    std::size_t node = 0;
    int first = 0;
    int count = 0;

    bool operator==(const Slice&) const = default;
};

/// They lie side by side.
using Slices = std::vector<Slice>;

int width_of(std::span<const Slice> slices);

/// Some of the columns that the slices make up.
Slices columns_of(std::span<const Slice> slices, int first, int count);

struct Node {
    std::string name;
    Slices inputs = {};  ///< Of earlier nodes. The model's own inputs are nodes that have none.
    int width = 0;

    [[nodiscard]] bool is_input() const { return inputs.empty(); }
};

/// A run of the flat vector, row-major.
struct NamedBlock {
    std::string name;
    std::size_t node = 0;
    std::int64_t offset = 0;
    std::int64_t rows = 0;
    int cols = 0;
    bool is_fixed = false;  ///< Nothing ever trains it.

    [[nodiscard]] std::int64_t size() const { return rows * cols; }
};

struct Graph {
    std::vector<Node> nodes;  ///< The inputs come first.
    Slices outputs;
    int n_inputs = 0;  ///< These two count columns.
    int n_outputs = 0;
    /// The input by which each row names its copy of the parameters, if there are several. Every value needs it.
    std::optional<std::size_t> instance_node = {};

    void set_outputs(Slices slices) {
        outputs = std::move(slices);
        n_outputs = width_of(outputs);
    }

    [[nodiscard]] Slice whole(std::size_t node) const { return {node, 0, nodes[node].width}; }
    [[nodiscard]] bool is_whole(const Slice& slice) const { return slice == whole(slice.node); }
    [[nodiscard]] Slices inputs() const;

    /// Where a slice of an input starts, when all the inputs lie side by side.
    [[nodiscard]] int input_column(const Slice& slice) const;

    /// As a config spells it: `name`, `name[i]` or `name[a:b]`.
    [[nodiscard]] std::string name_of(const Slice& slice) const;

    /// For each node, whether any of these values depends on it.
    [[nodiscard]] std::vector<bool> needed_by(std::span<const Slice> values) const;
    [[nodiscard]] std::vector<bool> needed() const { return needed_by(outputs); }
};

}  // namespace kiln::detail
