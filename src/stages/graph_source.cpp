#include "stages/graph_source.hpp"

#include "stages/network_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace kiln::detail {
namespace {

std::string pieces_type(const Wiring::Pieces& pieces) {
    std::vector<std::string> names;
    for (const device::Piece& piece : pieces)
        names.push_back(fmt::format("Piece{{{}, {}, {}}}", piece.value, piece.first, piece.count));
    return fmt::format("Pieces<{}>", fmt::join(names, ", "));
}

/// One that has no layers.
std::string computed_node(const Wiring::Node& node, bool is_trained) {
    if (node.formula) {
        return fmt::format("{}<{}, {}>", is_trained ? "TrainedFormula" : "FormulaNode", pieces_type(node.inputs),
                           node.formula->device_type());
    }
    const std::string_view name = is_trained ? "TrainedActivation" : "ActivationNode";
    return fmt::format("{}<{}, {}>", name, pieces_type(node.inputs), node.activation.device_type());
}

}  // namespace

std::string fused_graph_type(const PlanLayout& layout) {
    const Wiring& wiring = *layout.subgraph.wiring;
    std::vector<std::string> types = {pieces_type(wiring.outputs)};
    for (const Wiring::Node& node : wiring.nodes) {
        if (node.n_layers == 0) {
            types.push_back(computed_node(node, false));
            continue;
        }
        const MatrixPlan& last = layout.matrix(node.first_layer + node.n_layers - 1, MatrixRole::forward);
        types.push_back(fmt::format("MlpNode<{}, {}, {}>", pieces_type(node.inputs), last.band_outputs,
                                    NetworkWriter(layout).mlp(node.first_layer)));
    }
    return listed("FusedGraph", types);
}

std::string trained_graph_type(const PlanLayout& layout, std::span<const SummedLayers> summed, int threads) {
    const Wiring& wiring = *layout.subgraph.wiring;
    const NetworkWriter network(layout);
    std::vector<std::string> types = {fmt::format("{:#x}ULL", wiring.table_steps), pieces_type(wiring.outputs)};
    for (const Wiring::Node& node : wiring.nodes) {
        if (node.n_layers == 0) {
            types.push_back(computed_node(node, true));
            continue;
        }
        const SummedLayers& own = summed.front();
        summed = summed.subspan(1);
        types.push_back(fmt::format("TrainedMlp<{}, LayerRange{{{}, {}}}, {},\n        {},\n        {}>",
                                    pieces_type(node.inputs), node.first_layer, node.n_layers,
                                    own.shapes.back().activation.device_type(), network.summing_shape(own, threads),
                                    network.chain(own, nullptr)));
    }
    return listed("TrainedGraph", types);
}

}  // namespace kiln::detail
