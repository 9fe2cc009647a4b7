#include "ops/model_graph.hpp"

#include "base/integers.hpp"
#include "ops/padding.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace kiln::detail {

std::size_t ModelGraph::add(Node node, Operator op) {
    if (node.is_input()) n_inputs += node.width;
    nodes.push_back(std::move(node));
    operators.push_back(std::move(op));
    return nodes.size() - 1;
}

void ModelGraph::lay_out_params() {
    const auto take = [&](std::int64_t count) { return std::exchange(n_params, n_params + count); };
    n_params = 0;
    for (Layer& layer : layers) layer.param_offset = take(layer.matrix_size());
    for (Layer& layer : layers) {
        if (layer.bias) layer.bias_offset = take(layer.stored_outputs);
    }
    for_each_part_in<RandomFourier>(*this, [&](RandomFourier& part) { part.param_offset = take(part.n_params()); });
    n_level_weights = 0;
    for_each_part_in<Grid>(*this, [&](Grid& grid) {
        grid.param_offset = take(grid.n_params);
        const auto levels = static_cast<int>(grid.levels.size());
        if (grid.weighting == LevelWeighting::own) n_level_weights += levels;
        if (grid.weighting != LevelWeighting::none) grid.first_weight = n_level_weights - levels;
    });
    // Kernels add to four aligned gradients at once.
    instance_params = has_instances() ? round_up(n_params, 4) : n_params;
    n_params = instance_params > limits::kParams ? instance_params : instance_params * n_instances;
}

std::span<const Layer> ModelGraph::layers_of(std::size_t node) const {
    const Mlp* network = mlp(node);
    return network != nullptr ? std::span(layers).subspan(network->first_layer, network->n_layers)
                              : std::span<const Layer>();
}

bool ModelGraph::is_one_encoding(std::span<const Slice> slices) const {
    return slices.size() == 1 && is_whole(slices[0]) && encoding(slices[0].node) != nullptr;
}

Features ModelGraph::mlp_features(const Slices& slices) const {
    Features features = is_one_encoding(slices) ? features_of(slices[0].node)
                                                : Features{Encoding::of(Identity{}, 0, width_of(slices)), slices};
    align(features.encoding, kNetworkAlignment);
    return features;
}

Features ModelGraph::features_of(std::size_t node) const {
    const Encoding* own = encoding(node);
    return own != nullptr ? Features{*own, nodes[node].inputs} : mlp_features(nodes[node].inputs);
}

InputRange ModelGraph::range_of(std::size_t node, int column) const {
    if (input_ranges.empty() || !nodes[node].is_input()) return {};
    return input_ranges[input_column({node, column})];
}

std::vector<const Encoding*> grids_of(const ModelGraph& model) {
    std::vector<const Encoding*> grids;
    for (const Operator& op : model.operators) {
        if (const auto* tree = std::get_if<Encoding>(&op))
            std::ranges::copy(grids_of(*tree), std::back_inserter(grids));
    }
    return grids;
}

std::vector<InputUse> input_uses(const ModelGraph& model) {
    std::vector<InputUse> uses(model.n_inputs);
    const auto mark = [&](const Slices& slices, const Grid* grid, int n_indices) {
        for (const Slice& slice : slices) {
            if (!model.nodes[slice.node].is_input()) continue;
            for (InputUse& use : std::span(uses).subspan(model.input_column(slice), slice.count)) {
                (grid != nullptr && grid->fixed_point_pos ? use.as_integer : use.as_float) = true;
                if (n_indices != 0) use.n_indices = use.n_indices == 0 ? n_indices : std::min(use.n_indices, n_indices);
            }
        }
    };
    if (model.instance_node) mark({model.whole(*model.instance_node)}, nullptr, model.n_instances);
    for (std::size_t node = 0; node < model.nodes.size(); ++node) {
        const Slices& inputs = model.nodes[node].inputs;
        if (model.mlp(node) != nullptr) mark(inputs, nullptr, 0);
        if (model.encoding(node) == nullptr) continue;
        for_each_leaf(*model.encoding(node), [&](const Encoding& leaf) {
            const auto* grid = std::get_if<Grid>(&leaf.kind);
            const int entries = grid != nullptr && grid->is_embedding ? static_cast<int>(grid->levels.front().size) : 0;
            mark(columns_of(inputs, leaf.first_input, leaf.n_inputs), grid, entries);
        });
    }
    return uses;
}

std::vector<NamedBlock> blocks_of(const ModelGraph& model) {
    std::vector<NamedBlock> blocks;
    for (std::size_t node = 0; node < model.nodes.size(); ++node) {
        const std::string& name = model.nodes[node].name;
        for (const Layer& layer : model.layers_of(node)) {
            blocks.push_back({fmt::format("{}.weights{}", name, layer.depth), node, layer.param_offset,
                              layer.stored_outputs, layer.inputs});
            if (!layer.bias) continue;
            blocks.push_back(
                {fmt::format("{}.bias{}", name, layer.depth), node, layer.bias_offset, 1, layer.stored_outputs});
        }
        if (model.encoding(node) == nullptr) continue;
        std::map<std::string_view, int> counts;
        const auto next_name = [&](std::string_view kind) {
            return fmt::format("{}.{}{}", name, kind, counts[kind]++);
        };
        for_each_part<RandomFourier>(*model.encoding(node), [&](const RandomFourier& part) {
            blocks.push_back({next_name("projection"), node, part.param_offset, part.n_frequencies, part.n_dims, true});
        });
        for_each_part<Grid>(*model.encoding(node), [&](const Grid& grid) {
            for (const GridLevel& level : grid.levels) {
                blocks.push_back({next_name(grid.is_embedding ? "entries" : "level"), node,
                                  grid.param_offset + level.first_entry * grid.n_features, level.size,
                                  grid.n_features});
            }
        });
    }
    std::ranges::sort(blocks, {}, &NamedBlock::offset);
    return blocks;
}

bool ModelGraph::is_frozen(std::size_t node) const {
    if (mlp(node) != nullptr) return layers_of(node).front().is_frozen;
    bool frozen = false;
    if (encoding(node) != nullptr)
        for_each_part<Grid>(*encoding(node), [&](const Grid& grid) { frozen = grid.is_frozen; });
    return frozen;
}

std::vector<TrainedRange> trained_ranges(const ModelGraph& model) {
    std::vector<OutputSet> of_nodes(model.nodes.size());
    for (std::size_t output = 0; output < model.outputs.size(); ++output) {
        const std::vector<bool> is_needed = model.needed_by({&model.outputs[output], 1});
        for (std::size_t node = 0; node < of_nodes.size(); ++node)
            of_nodes[node] |= is_needed[node] ? OutputSet{1} << output : 0;
    }
    std::vector<TrainedRange> ranges;
    for (const NamedBlock& block : blocks_of(model)) {
        const OutputSet outputs = block.is_fixed || model.is_frozen(block.node) ? 0 : of_nodes[block.node];
        if (ranges.empty() || ranges.back().outputs != outputs)
            ranges.push_back({{block.offset, block.offset}, outputs});
        ranges.back().end += block.size();
    }
    if (!ranges.empty() && ranges.back().end < model.instance_params)
        ranges.push_back({{ranges.back().end, model.instance_params}});
    return ranges;
}

const TrainedRange& range_holding(std::span<const TrainedRange> ranges, std::int64_t param) {
    return *std::ranges::upper_bound(ranges, param, {}, &TrainedRange::end);
}

std::string new_model_problem(const ModelGraph& model) {
    for (const Encoding* leaf : grids_of(model)) {
        std::string problem = std::get<Grid>(leaf->kind).new_model_problem();
        if (!problem.empty()) return problem;
    }
    return {};
}

std::int64_t n_matrix_params(const ModelGraph& model) {
    return model.layers.empty() ? 0 : model.layers.back().param_offset + model.layers.back().matrix_size();
}

std::int64_t n_network_params(const ModelGraph& model) {
    std::int64_t count = n_matrix_params(model);
    for (const Layer& layer : model.layers) count += layer.bias ? layer.stored_outputs : 0;
    for_each_part_in<RandomFourier>(model, [&](const RandomFourier& part) { count += part.n_params(); });
    return count;
}

std::string_view name_of(Precision precision) {
    constexpr std::string_view kNames[] = {"fp16", "fp32", "bf16"};
    return kNames[static_cast<int>(precision)];
}

}  // namespace kiln::detail
