// Restates some nodes of a graph as one encoding and the layers behind it.
#pragma once

#include "schedule/lowering.hpp"
#include "stages/subgraph.hpp"

namespace kiln::detail {

class SubgraphBuilder {
public:
    explicit SubgraphBuilder(const LoweredGraph& model);

    /// Whether a node works out this one of its inputs itself, rather than reading its value.
    [[nodiscard]] bool encodes(std::size_t reader, const Slice& input) const;

    /// From now on no MLP works out this activation or formula, as it has joined the MLPs that it reads.
    void keep_in_registers(std::size_t node);

    /// An MLP or an encoding, which gives its whole value.
    [[nodiscard]] Subgraph single(std::size_t node) const;

    /// It only lays stored values side by side.
    [[nodiscard]] Subgraph copying(const Slices& values) const;

    /// MLPs, and activations and formulas of their values. Nothing if one encoding cannot hold all that they read.
    [[nodiscard]] std::optional<Subgraph> wired(std::span<const std::size_t> group, const Slices& outputs) const;

private:
    /// A run of an MLP's input columns: features, or without those a slice of a value that the group holds.
    struct Source {
        std::optional<Features> features = {};
        Slice slice = {};
        bool is_node = false;  ///< The features are the encoding node that `slice` names.
    };

    [[nodiscard]] std::vector<Source> sources_of(std::size_t node, std::span<const std::size_t> group) const;

    /// Lays the parts side by side as a subgraph's encoding, and gives it the inputs that they read.
    [[nodiscard]] Subgraph around(std::vector<Features> parts, std::vector<std::size_t> nodes,
                                  const Slices& outputs) const;
    void bind_inputs(std::vector<Features>& parts, Subgraph& subgraph) const;

    const LoweredGraph& model_;
    std::vector<std::vector<std::size_t>> encoded_;  ///< For each MLP, the nodes that it works out itself.
};

}  // namespace kiln::detail
