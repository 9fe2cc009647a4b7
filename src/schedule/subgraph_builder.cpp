#include "schedule/subgraph_builder.hpp"

#include "ops/limits.hpp"
#include "stages/sizes.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

namespace kiln::detail {
namespace {

/// The columns of a tile that four lanes share. Moving a value by a multiple of them costs no shuffle.
constexpr int kFragmentColumns = 8;

Features constant_columns(int count, bool zeros) {
    return {{.kind = Empty{zeros}, .width = count, .padding = count}, {}};
}

Features unchanged(Slices values) {
    Encoding identity = Encoding::of(Identity{}, 0, width_of(values));
    return {std::move(identity), std::move(values)};
}

/// A grid twice in one launch would have its gradient added in no fixed order.
bool has_distinct_grids(const Encoding& encoding) {
    std::set<std::int64_t> offsets;
    for_each_part<Grid>(encoding, [&](const Grid& grid) { offsets.insert(grid.param_offset); });
    return offsets.size() == grids_of(encoding).size();
}

bool compiles_quickly(int points, std::size_t grids) {
    return points <= limits::kCodePoints && grids <= limits::kGrids;
}

std::uint64_t steps_with_tables(const Composite& features) {
    std::uint64_t steps = 0;
    int column = 0;
    for (const Encoding& part : features.parts) {
        for_each_part<Grid>(part, [&](const Grid& grid) {
            for (int i = column; !grid.is_frozen && i < column + part.width; ++i)
                steps |= std::uint64_t{1} << i / kStepDepth;
        });
        column += part.width;
    }
    return steps;
}

}  // namespace

SubgraphBuilder::SubgraphBuilder(const LoweredGraph& model) : model_(model), encoded_(model.nodes.size()) {
    for (std::size_t node = 0; node < model.nodes.size(); ++node) {
        const Slices& inputs = model.nodes[node].inputs;
        int points = 0;
        std::size_t grids = 0;
        for (const Slice& input : inputs) {
            const Encoding* encoding = model.encoding(input.node);
            if (model.mlp(node) == nullptr || encoding == nullptr || !model.is_whole(input)) continue;
            if (std::ranges::count(inputs, input.node, &Slice::node) > 1) continue;
            points += code_points(*encoding);
            grids += grids_of(*encoding).size();
            if (compiles_quickly(points, grids)) encoded_[node].push_back(input.node);
        }
    }
}

bool SubgraphBuilder::encodes(std::size_t reader, const Slice& input) const {
    return std::ranges::count(encoded_[reader], input.node) != 0;
}

void SubgraphBuilder::keep_in_registers(std::size_t node) {
    for (std::vector<std::size_t>& nodes : encoded_) std::erase(nodes, node);
}

std::vector<SubgraphBuilder::Source> SubgraphBuilder::sources_of(std::size_t node,
                                                                 std::span<const std::size_t> group) const {
    const Slices& inputs = model_.nodes[node].inputs;
    if (inputs.size() == 1 && encodes(node, inputs[0])) return {{model_.features_of(node), inputs[0], true}};
    std::vector<Source> sources;
    const auto ends_with_stored = [&] {
        return !sources.empty() && sources.back().features && !sources.back().is_node;
    };
    for (const Slice& input : inputs) {
        if (std::ranges::count(group, input.node) != 0) {
            sources.push_back({.slice = input});
        } else if (encodes(node, input)) {
            sources.push_back({model_.features_of(input.node), input, true});
        } else {
            if (!ends_with_stored()) sources.push_back({unchanged({})});
            Slices values = sources.back().features->inputs;
            values.push_back(input);
            sources.back().features = unchanged(std::move(values));
        }
    }
    const int ones = model_.mlp(node) != nullptr ? padded(width_of(inputs)) - width_of(inputs) : 0;
    if (ends_with_stored()) {
        Encoding& identity = sources.back().features->encoding;
        identity.width += identity.padding = ones;
    } else if (ones != 0) {
        sources.push_back({constant_columns(ones, false)});
    }
    return sources;
}

Subgraph SubgraphBuilder::single(std::size_t node) const {
    const Slices outputs = {model_.whole(node)};
    if (model_.mlp(node) == nullptr) return around({model_.features_of(node)}, {node}, outputs);
    std::vector<Features> parts;
    for (Source& source : sources_of(node, {})) parts.push_back(std::move(*source.features));
    return around(std::move(parts), {node}, outputs);
}

Subgraph SubgraphBuilder::copying(const Slices& values) const {
    return around({unchanged(values)}, {}, values);
}

std::optional<Subgraph> SubgraphBuilder::wired(std::span<const std::size_t> group, const Slices& outputs) const {
    const auto piece_of = [&](const Slice& slice) {
        return device::Piece{static_cast<int>(std::ranges::find(group, slice.node) - group.begin()) + 1, slice.first,
                             slice.count};
    };
    std::vector<Features> parts;
    int width = 0;
    const auto append = [&](Features part) {
        width += part.encoding.width;
        if (part.encoding.width != 0) parts.push_back(std::move(part));
    };
    std::map<std::pair<std::size_t, int>, int> placed;  // From an encoding node and its padded width to its column.

    Wiring wiring;
    std::size_t first_layer = 0;
    for (const std::size_t node : group) {
        Wiring::Node wired{{}, model_.nodes[node].width, first_layer, model_.layers_of(node).size()};
        first_layer += wired.n_layers;
        if (const Encoding* computed = model_.encoding(node)) {
            for_each_part<Activated>(*computed, [&](const Activated& part) { wired.activation = part.activation; });
            for_each_part<FormulaNode>(*computed, [&](const FormulaNode& part) { wired.formula = part.formula; });
        }
        int column = 0;
        for (Source& source : sources_of(node, group)) {
            device::Piece piece =
                source.features ? device::Piece{0, 0, source.features->encoding.width} : piece_of(source.slice);
            if (const auto known = placed.find({source.slice.node, piece.count});
                source.is_node && known != placed.end()) {
                piece.first = known->second;
            } else if (source.features) {
                append(constant_columns((column - width) & (kFragmentColumns - 1), true));
                piece.first = width;
                if (source.is_node) placed[{source.slice.node, piece.count}] = width;
                append(std::move(*source.features));
            }
            column += wired.inputs.emplace_back(piece).count;
        }
        wiring.nodes.push_back(std::move(wired));
    }
    for (const Slice& output : outputs) wiring.outputs.push_back(piece_of(output));
    if (width > std::numeric_limits<std::uint64_t>::digits * kStepDepth) return {};
    append(constant_columns(padded(width) - width, true));

    Composite features;
    for (const Features& part : parts) features.parts.push_back(part.encoding);
    wiring.table_steps = steps_with_tables(features);
    Subgraph subgraph = around(std::move(parts), {group.begin(), group.end()}, outputs);
    const Encoding& encoding = subgraph.encoding;
    if (!has_distinct_grids(encoding) || !compiles_quickly(code_points(encoding), grids_of(encoding).size())) return {};
    subgraph.wiring = std::move(wiring);
    return subgraph;
}

Subgraph SubgraphBuilder::around(std::vector<Features> parts, std::vector<std::size_t> nodes,
                                 const Slices& outputs) const {
    Subgraph subgraph;
    std::set<std::size_t> computed(nodes.begin(), nodes.end());
    for (const std::size_t node : nodes) {
        computed.insert(encoded_[node].begin(), encoded_[node].end());
        std::ranges::copy(model_.layers_of(node), std::back_inserter(subgraph.layers));
    }
    for (const std::size_t node : std::set(computed))
        computed.insert(model_.folded[node].begin(), model_.folded[node].end());
    subgraph.nodes.assign(computed.begin(), computed.end());
    subgraph.outputs = outputs;
    subgraph.n_outputs = width_of(outputs);
    bind_inputs(parts, subgraph);

    Composite joined;
    int width = 0;
    for (Features& part : parts) width += joined.parts.emplace_back(std::move(part.encoding)).width;
    subgraph.encoding =
        parts.size() == 1 ? std::move(joined.parts.front()) : Encoding{std::move(joined), 0, subgraph.n_inputs, width};

    subgraph.tables = table_copies(model_);
    subgraph.has_instances = model_.has_instances();
    subgraph.precision = model_.precision;
    subgraph.accumulate = model_.accumulate;
    subgraph.deterministic = model_.deterministic;
    subgraph.n_network_params = n_network_params(model_);
    return subgraph;
}

void SubgraphBuilder::bind_inputs(std::vector<Features>& parts, Subgraph& subgraph) const {
    // Parts that each read one run of the model's inputs need no copy of those.
    bool reads_in_place = true;
    int first = model_.n_inputs;
    int end = 0;
    for (const Features& part : parts) {
        for (std::size_t i = 0; i < part.inputs.size() && reads_in_place; ++i) {
            const Slice& slice = part.inputs[i];
            const int column = model_.input_column(slice);
            reads_in_place = model_.nodes[slice.node].is_input() &&
                             (i == 0 || column == model_.input_column(part.inputs[i - 1]) + part.inputs[i - 1].count);
            first = std::min(first, column);
            end = std::max(end, column + slice.count);
        }
    }
    if (reads_in_place) subgraph.inputs = columns_of(model_.inputs(), first, end - first);
    for (Features& part : parts) {
        if (part.inputs.empty()) continue;
        const int column =
            reads_in_place ? model_.input_column(part.inputs.front()) - first : width_of(subgraph.inputs);
        part.encoding = shifted(std::move(part.encoding), column);
        if (!reads_in_place) std::ranges::copy(part.inputs, std::back_inserter(subgraph.inputs));
    }

    subgraph.n_inputs = width_of(subgraph.inputs);
    for (const Slice& slice : subgraph.inputs) {
        for (int i = 0; i < slice.count; ++i)
            subgraph.input_ranges.push_back(model_.range_of(slice.node, slice.first + i));
    }
    if (std::ranges::all_of(subgraph.input_ranges, &InputRange::is_unit)) subgraph.input_ranges.clear();
}

}  // namespace kiln::detail
