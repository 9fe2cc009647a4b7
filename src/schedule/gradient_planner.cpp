#include "schedule/gradient_planner.hpp"

#include <algorithm>
#include <limits>

namespace kiln::detail {
namespace {

constexpr int kChainWarpgroups = 4;
constexpr int kSegmentWarpgroups = 2;

/// In proportion to a segment's time, as measured: its MMAs, its two ends, and the waits of a round.
int cost_of(const Summing& segment) {
    const std::vector<Layer>& shapes = segment.layers.shapes;
    int multiply_adds = 0;
    for (const MatrixPlan& matrix : segment.matrices)
        multiply_adds += matrix.inputs * matrix.band_outputs * matrix.bands;
    for (const Layer& layer : shapes) multiply_adds += padded(layer.inputs) * padded(layer.outputs);
    return multiply_adds / 64 + 2 * (padded(shapes.front().inputs) + padded(shapes.back().outputs)) + 200;
}

/// Of two bands, ptxas starts the second one's MMAs before it lets go of the first one's sums.
int second_band(const Summing& segment, int tiles) {
    int columns = 0;
    for (const MatrixPlan& matrix : segment.matrices)
        columns = std::max(columns, matrix.bands == 2 ? matrix.band_outputs : 0);
    return tiles * columns / 4;
}

}  // namespace

int GradientPlanner::chain_registers(std::span<const MatrixPlan> matrices, int tiles, RowSource source) const {
    int slopes = 0;
    for (const MatrixPlan& matrix : matrices) {
        const int kept = slope_slots(matrix.layer, subgraph_.layers[matrix.layer].outputs);
        slopes = std::max(slopes, operand_registers(kColumnsPerSlot * kept));
    }
    return registers(matrices, tiles, source) + tiles * std::max(slopes, padded(subgraph_.n_outputs) / 2);
}

/// Best first. Smaller teams wait for each other less, and more rows in flight hide more waits.
std::vector<BlockShape> GradientPlanner::block_shapes(int most_warpgroups, std::optional<int> exactly) const {
    std::vector<std::pair<int, int>> blocks = {{4, 2}, {3, 2}, {4, 1}, {2, 2}, {3, 1}, {2, 1}};
    if (exactly) blocks = {{*exactly, 2}, {*exactly, 1}};
    std::vector<BlockShape> shapes;
    for (int team = 1; team <= most_warpgroups; ++team) {
        for (const auto& [warpgroups, tiles] : blocks) {
            const bool is_wanted = std::max(choices_.tiles.value_or(tiles), plan_.tile_stride()) == tiles;
            if (is_wanted && warpgroups <= exactly.value_or(most_warpgroups) && warpgroups % team == 0)
                shapes.push_back({warpgroups * kWarpgroup, team * kWarpgroup, tiles});
        }
    }
    return shapes;
}

bool GradientPlanner::fits(std::span<const Summing> together, int other_registers, std::int64_t other_bytes) const {
    constexpr int kRegisterFile = 65536;
    std::int64_t pool_bytes = 0;
    for (const Summing& summing : together) {
        other_registers += summing.sum_registers;
        other_bytes += summing.tape_bytes;
        pool_bytes = std::max(pool_bytes, summing.pool_bytes);
    }
    return other_registers <= std::min(kMostRegisters, kRegisterFile / together.front().threads / 8 * 8) &&
           std::max(other_bytes, pool_bytes) <= plan_.architecture.shared_bytes;
}

std::vector<Summing> GradientPlanner::sum_in_chain(const std::vector<MatrixPlan>& matrices, RowSource source) const {
    constexpr int kSharedTapeRegisters = 20;  // Its addresses and its units.
    constexpr int kFurtherTapeRegisters = 6;
    if (choices_.global_tape || choices_.at_least == PlanKind::streamed) return {};
    std::vector<BlockShape> blocks = block_shapes(kChainWarpgroups, choices_.warpgroups);
    if (choices_.warpgroups) std::ranges::copy(block_shapes(kChainWarpgroups), std::back_inserter(blocks));
    // Cutting a graph into stages costs more than running it in a lone warpgroup.
    if (subgraph_.wiring) std::ranges::copy(block_shapes(kChainWarpgroups, 1), std::back_inserter(blocks));
    for (const BlockShape& block : blocks) {
        std::vector<Summing> mlps;
        for (const std::span<const Layer> layers : subgraph_.mlps()) {
            mlps.push_back(lay_out_shared_tape(plan_, layers, block));
            mlps.back().layers.first_layer = static_cast<std::size_t>(layers.data() - subgraph_.layers.data());
        }
        const int others = chain_registers(matrices, block.tiles, source) + kSharedTapeRegisters +
                           kFurtherTapeRegisters * static_cast<int>(mlps.size() - 1);
        if (fits(mlps, others, bytes_of(matrices) + row_stage_bytes(block.threads, source))) return mlps;
    }
    return {};
}

std::optional<Summing> GradientPlanner::segment(std::size_t first, std::span<const Layer> shapes) const {
    const std::size_t last = first + shapes.size() - 1;
    const int bookkeeping = plan_.instruction == Instruction::wgmma ? 27 : 48;
    for (const int band : {kWidestBand, kWidestBand / 4}) {
        std::vector<MatrixPlan> matrices;
        for (std::size_t layer = first; layer < last; ++layer)
            matrices.push_back(fused_matrix(layer, MatrixRole::forward, band));
        for (std::size_t layer = last; layer > first; --layer)
            matrices.push_back(fused_matrix(layer, MatrixRole::backward, band));
        for (const BlockShape& block : block_shapes(kSegmentWarpgroups)) {
            Summing part = lay_out_shared_tape(plan_, shapes, block);
            part.layers.first_layer = first;
            part.matrices = matrices;
            const int ends =
                block.tiles * operand_registers(padded(shapes.front().inputs) + padded(shapes.back().outputs));
            const int retracing = first == last ? 0
                                                : registers(part.matrices, block.tiles, RowSource::taped) +
                                                      second_band(part, block.tiles);
            if (fits({&part, 1}, std::max(retracing, bookkeeping + ends), bytes_of(matrices))) return part;
        }
    }
    return {};
}

/// None, unless each of them fits.
std::vector<Summing> GradientPlanner::pieces(std::size_t layer, int down, int across) const {
    const Layer& whole = subgraph_.layers[layer];
    const int height = padded(divide_up(whole.outputs, down));
    const int width = padded(divide_up(whole.inputs, across));
    std::vector<Summing> parts;
    for (int top = 0; top < whole.outputs; top += height) {
        for (int left = 0; left < whole.inputs; left += width) {
            Layer piece = whole;
            piece.outputs = std::min(height, whole.outputs - top);
            piece.inputs = std::min(width, whole.inputs - left);
            piece.param_offset += std::int64_t{top} * whole.inputs + left;
            piece.bias_offset += top;
            piece.bias = whole.bias && left == 0;
            std::optional<Summing> part = segment(layer, {&piece, 1});
            if (!part) return {};
            part->layers.input_slot = left / kColumnsPerSlot;
            part->layers.gradient_slot = top / kColumnsPerSlot;
            parts.push_back(std::move(*part));
        }
    }
    return parts;
}

/// Those that read the tape least often.
std::vector<Summing> GradientPlanner::largest_pieces(std::size_t layer) const {
    constexpr int kMostCuts = 8;
    const Layer& whole = subgraph_.layers[layer];
    std::vector<Summing> best;
    int least_reads = std::numeric_limits<int>::max();
    for (int down = 1; down <= kMostCuts; ++down) {
        for (int across = 1; across <= kMostCuts; ++across) {
            const int reads = down * whole.inputs + across * whole.outputs;
            if (reads >= least_reads) break;
            std::vector<Summing> parts = pieces(layer, down, across);
            if (parts.empty()) continue;
            best = std::move(parts);
            least_reads = reads;
        }
    }
    return best;
}

std::vector<Summing> GradientPlanner::cut_into_segments(std::size_t longest) const {
    const std::span<const Layer> layers = subgraph_.layers;
    // Only warpgroups sum a lone layer quicker than the launch over squares does.
    const bool takes_lone_layers = plan_.instruction == Instruction::wgmma;
    longest = std::min(longest, choices_.longest_segment);
    if (longest == 0) return {};
    std::vector<Summing> parts;
    for (std::size_t first = 0; first < layers.size(); first += parts.back().layers.shapes.size()) {
        std::vector<Summing> next;
        for (std::size_t count = 1; count <= std::min(longest, layers.size() - first); ++count) {
            if (count > 1 && layers[first + count - 1].skip_inputs != 0) break;
            std::optional<Summing> part = segment(first, layers.subspan(first, count));
            if (!part) break;
            next = {std::move(*part)};
        }
        if (next.empty() && takes_lone_layers) next = largest_pieces(first);
        if (next.empty() || parts.size() + next.size() > device::kMostSegments) return {};
        std::ranges::move(next, std::back_inserter(parts));
    }
    if (!takes_lone_layers && 3 * parts.size() > 2 * layers.size()) return {};
    return parts;
}

void GradientPlanner::add_resident(std::vector<MatrixPlan> matrices) {
    for (MatrixPlan& matrix : matrices) {
        matrix.panel_depth = matrix.inputs;
        matrix.panel_stride = matrix.inputs * matrix.band_outputs;
    }
    add_matrices(matrices);
}

SummedLayers GradientPlanner::place_tape(Stage& stage, Summing summing, int offset) {
    summing.layers.tape_offset = offset;
    stage.threads = summing.threads;
    stage.shared_bytes =
        std::max({stage.shared_bytes, offset + summing.tape_bytes, static_cast<int>(summing.pool_bytes)});
    return std::move(summing.layers);
}

void GradientPlanner::add_summing_chain(std::vector<Summing> mlps, std::vector<MatrixPlan> matrices) {
    ChainStage stage;
    stage.tiles = mlps.front().layers.tiles;
    stage.team = mlps.front().layers.team;
    stage.weight_bytes = static_cast<int>(bytes_of(matrices));
    add_resident(std::move(matrices));
    int offset = stage.weight_bytes + row_stage_bytes(mlps.front().threads, plan_.source);
    for (Summing& mlp : mlps) {
        const int start = std::exchange(offset, offset + mlp.tape_bytes);
        stage.summed.push_back(place_tape(stage, std::move(mlp), start));
    }
    plan_.kind = PlanKind::resident;
    plan_.stages.emplace_back(std::move(stage));
}

void GradientPlanner::add_gradient_stage(std::vector<Summing> segments) {
    if (!subgraph_.trains_layers()) return;
    if (segments.empty()) return plan_.stages.push_back(SquareStage(subgraph_.layers));
    SegmentStage stage;
    for (Summing& part : segments) {
        SummedLayers& layers = part.layers;
        layers.input_slot += plan_.taped[layers.first_layer].input_slot;
        layers.gradient_slot += plan_.taped[layers.first_layer + layers.shapes.size() - 1].gradient_slot;
        layers.cost = cost_of(part);
        layers.matrix = plan_.matrices.size();
        const int weight_bytes = layers.weight_bytes = static_cast<int>(bytes_of(part.matrices));
        add_resident(part.matrices);
        stage.team = std::max(stage.team, layers.team * layers.tiles / 2);
        stage.segments.push_back(place_tape(stage, std::move(part), weight_bytes));
    }
    plan_.stages.emplace_back(std::move(stage));
}

}  // namespace kiln::detail
