// The nodes that one plan runs: an encoding of some values, and then the layers of any MLPs.
#pragma once

#include "layouts.cuh"
#include "ops/model_graph.hpp"

#include <cstdint>
#include <optional>
#include <vector>

namespace kiln::detail {

/// How values flow in a subgraph that is more than one encoding into one MLP. They stay in registers.
struct Wiring {
    using Pieces = std::vector<device::Piece>;

    /// An MLP, or without layers an activation. That of number i makes value i + 1.
    struct Node {
        Pieces inputs;
        int width = 0;
        std::size_t first_layer = 0;
        std::size_t n_layers = 0;
        Activation activation = {};
    };

    std::vector<Node> nodes;
    Pieces outputs;
    std::uint64_t table_steps =
        0;  ///< Bit i is set if a grid that is trained has a feature among columns 16i to 16i + 15.
};

struct Subgraph {
    std::vector<std::size_t> nodes;  ///< Of the model: all that it works out, in order.
    Slices inputs;
    Slices outputs;
    int n_inputs = 0;
    int n_outputs = 0;
    std::vector<InputRange> input_ranges;  ///< One for each of its inputs, or none if all are the unit range.

    Encoding encoding;
    std::vector<std::int64_t> table_offsets;  ///< Of each of its grids, in the working copy of the model's tables.
    std::vector<Layer> layers;
    std::optional<Wiring> wiring;  ///< Without it, the layers take the encoding and give the outputs.

    Precision precision = Precision::fp16;  ///< The rest is as in the model.
    Accumulate accumulate = Accumulate::automatic;
    bool deterministic = false;
    LossKind loss = LossKind::l2;
    std::int64_t n_network_params = 0;

    /// The layers of each MLP.
    [[nodiscard]] std::vector<std::span<const Layer>> mlps() const;

    [[nodiscard]] bool trains_layers() const;
    [[nodiscard]] bool trains_tables() const;

    /// No layer is wider than one step of an MMA, so the network needs few registers.
    [[nodiscard]] bool has_only_narrow_layers() const;
};

/// Where each grid starts in the working copy of the tables, in the order of `grids_of`, and then where they end.
std::vector<std::int64_t> table_offsets(const ModelGraph& model);

/// Consecutive layers that are alike, and so can be one loop. The first and the last layer of an MLP stand alone.
struct LayerRun {
    std::size_t first = 0;
    std::size_t count = 1;
};

std::vector<LayerRun> layer_runs(std::span<const Layer> layers, std::size_t longest = SIZE_MAX);

/// The widths of the runs together, which is what a fused kernel's compile time grows with.
int unrolled_columns(std::span<const Layer> layers);

}  // namespace kiln::detail
