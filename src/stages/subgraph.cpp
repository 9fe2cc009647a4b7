#include "stages/subgraph.hpp"

#include "base/integers.hpp"

#include <algorithm>

namespace kiln::detail {

std::vector<std::span<const Layer>> Subgraph::mlps() const {
    std::vector<std::span<const Layer>> all;
    for (const Layer& layer : layers) {
        if (layer.is_first()) all.emplace_back(&layer, layer.mlp_layers);
    }
    return all;
}

bool Subgraph::trains_layers() const {
    return !std::ranges::all_of(layers, &Layer::is_frozen);
}

bool Subgraph::has_only_narrow_layers() const {
    return std::ranges::all_of(
        layers, [](const Layer& layer) { return std::max(layer.inputs, layer.outputs) <= device::kStepDepth; });
}

bool Subgraph::trains_tables() const {
    bool trains = false;
    for_each_part<Grid>(encoding, [&](const Grid& grid) { trains = trains || !grid.is_frozen; });
    return trains;
}

std::int64_t Subgraph::copy_of(std::int64_t first_param) const {
    return std::ranges::find(tables, first_param, &TableCopy::first_param)->offset;
}

std::vector<TableCopy> table_copies(const ModelGraph& model) {
    constexpr int kCacheLineElements = 64;
    std::vector<TableCopy> copies;
    const auto add = [&](std::int64_t first_param, std::int64_t n_params, bool is_fp32) {
        const std::int64_t offset = copies.empty() ? 0 : copies.back().end;
        const std::int64_t elements = is_fp32 && model.precision != Precision::fp32 ? 2 * n_params : n_params;
        copies.push_back({first_param, n_params, offset, round_up(offset + elements, kCacheLineElements), is_fp32});
    };
    for_each_part_in<Grid>(model, [&](const Grid& grid) { add(grid.param_offset, grid.n_params, false); });
    for_each_part_in<RandomFourier>(model,
                                    [&](const RandomFourier& part) { add(part.param_offset, part.n_params(), true); });
    return copies;
}

std::int64_t table_elements(const ModelGraph& model) {
    const std::vector<TableCopy> copies = table_copies(model);
    return copies.empty() ? 0 : copies.back().end;
}

std::vector<LayerRun> layer_runs(std::span<const Layer> layers, std::size_t longest) {
    const auto alike = [](const Layer& a, const Layer& b) {
        return a.inputs == b.inputs && a.outputs == b.outputs && a.skip_inputs + b.skip_inputs == 0;
    };
    std::vector<LayerRun> runs;
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
        const bool is_inner = layers[layer].depth > 1 && !layers[layer].is_last();
        if (is_inner && runs.back().count < longest && alike(layers[layer - 1], layers[layer])) {
            ++runs.back().count;
        } else {
            runs.push_back({layer});
        }
    }
    return runs;
}

int unrolled_columns(std::span<const Layer> layers) {
    constexpr int kLeastCost = 48;  // However narrow a layer is.
    int columns = 0;
    for (const LayerRun& run : layer_runs(layers)) columns += std::max(layers[run.first].outputs, kLeastCost);
    return columns;
}

}  // namespace kiln::detail
