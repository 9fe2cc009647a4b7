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

    /// An MLP, or without layers a formula or else an activation. That of number i makes value i + 1.
    struct Node {
        Pieces inputs;
        int width = 0;
        std::size_t first_layer = 0;
        std::size_t n_layers = 0;
        Activation activation = {};
        std::shared_ptr<const Formula> formula = {};
    };

    std::vector<Node> nodes;
    Pieces outputs;
    std::uint64_t table_steps =
        0;  ///< Bit i is set if a grid that is trained has a feature among columns 16i to 16i + 15.
};

/// A grid's table or a projection, in the working copy of the tables.
struct TableCopy {
    std::int64_t first_param = 0;
    std::int64_t n_params = 0;
    std::int64_t offset = 0;  ///< These two count elements of the model's precision.
    std::int64_t end = 0;
    bool is_fp32 = false;  ///< Whatever that precision is.
};

/// Those of one instance, in the order in which they lie there.
std::vector<TableCopy> table_copies(const ModelGraph& model);
/// From one instance's to the next one's.
std::int64_t table_elements(const ModelGraph& model);

struct Subgraph {
    std::vector<std::size_t> nodes;  ///< Of the model: all that it works out, in order.
    Slices inputs;
    Slices outputs;
    int n_inputs = 0;
    int n_outputs = 0;
    std::vector<InputRange> input_ranges;  ///< One for each of its inputs, or none if all are the unit range.

    Encoding encoding;
    std::vector<TableCopy> tables;  ///< All the model's.
    std::vector<Layer> layers;
    std::optional<Wiring> wiring;  ///< Without it, the layers take the encoding and give the outputs.

    Precision precision = Precision::fp16;  ///< The rest is as in the model.
    Accumulate accumulate = Accumulate::automatic;
    bool deterministic = false;
    bool has_instances = false;
    Loss loss = {LossKind::l2};
    std::int64_t n_network_params = 0;

    /// The layers of each MLP.
    [[nodiscard]] std::vector<std::span<const Layer>> mlps() const;

    [[nodiscard]] bool trains_layers() const;
    [[nodiscard]] bool trains_tables() const;
    /// Where the copy of the table that starts at that parameter does.
    [[nodiscard]] std::int64_t copy_of(std::int64_t first_param) const;

    /// No layer is wider than one step of an MMA, so the network needs few registers.
    [[nodiscard]] bool has_only_narrow_layers() const;
};

/// Consecutive layers that are alike, and so can be one loop. The first and the last layer of an MLP stand alone.
struct LayerRun {
    std::size_t first = 0;
    std::size_t count = 1;
};

std::vector<LayerRun> layer_runs(std::span<const Layer> layers, std::size_t longest = SIZE_MAX);

/// The widths of the runs together, which is what a fused kernel's compile time grows with.
int unrolled_columns(std::span<const Layer> layers);

}  // namespace kiln::detail
