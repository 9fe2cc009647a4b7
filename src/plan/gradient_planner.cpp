#include "plan/gradient_planner.hpp"

#include <algorithm>
#include <limits>

namespace kiln::detail {
namespace {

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
        const int kept = slope_slots(matrix.layer, spec_.layers[matrix.layer].outputs);
        slopes = std::max(slopes, operand_registers(kColumnsPerSlot * kept));
    }
    return registers(matrices, tiles, source) + tiles * std::max(slopes, padded(spec_.n_outputs) / 2);
}

/// Best first. Smaller teams wait for each other less, and more rows in flight hide more waits.
std::vector<BlockShape> GradientPlanner::block_shapes(int most_warpgroups) const {
    std::vector<BlockShape> shapes;
    for (int team = 1; team <= most_warpgroups; ++team) {
        for (const auto& [warpgroups, tiles] : {std::pair(4, 2), {3, 2}, {4, 1}, {2, 2}, {3, 1}, {2, 1}}) {
            const bool is_wanted = std::max(choices_.tiles.value_or(tiles), plan_.tile_stride()) == tiles;
            if (is_wanted && warpgroups <= most_warpgroups && warpgroups % team == 0)
                shapes.push_back({warpgroups * kWarpgroup, team * kWarpgroup, tiles});
        }
    }
    return shapes;
}

bool GradientPlanner::fits(const Summing& summing, int other_registers, int other_bytes) const {
    constexpr int kRegisterFile = 65536;
    const std::int64_t bytes = bytes_of(summing.matrices) + other_bytes + summing.tape_bytes;
    return summing.sum_registers + other_registers <=
               std::min(kMostRegisters, kRegisterFile / summing.threads / 8 * 8) &&
           std::max(bytes, summing.pool_bytes) <= plan_.architecture.shared_bytes;
}

std::optional<Summing> GradientPlanner::sum_in_chain(const std::vector<MatrixPlan>& matrices, RowSource source) const {
    constexpr int kSharedTapeRegisters = 20;  // Its addresses and its units.
    if (choices_.global_tape || choices_.at_least == PlanKind::streamed) return {};
    for (const BlockShape& block : block_shapes(4)) {
        Summing whole = lay_out_shared_tape(plan_, spec_.layers, block);
        whole.matrices = matrices;
        const int others = chain_registers(matrices, block.tiles, source) + kSharedTapeRegisters;
        if (fits(whole, others, row_stage_bytes(block.threads, source))) return whole;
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
            if (fits(part, std::max(retracing, bookkeeping + ends), 0)) return part;
        }
    }
    return {};
}

/// None, unless each of them fits.
std::vector<Summing> GradientPlanner::pieces(std::size_t layer, int down, int across) const {
    const Layer& whole = spec_.layers[layer];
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
    const Layer& whole = spec_.layers[layer];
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
    const std::span<const Layer> layers = spec_.layers;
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

void GradientPlanner::add_summed(Stage& stage, Summing summing, int other_bytes) {
    SummedLayers& layers = summing.layers;
    layers.matrix = plan_.matrices.size();
    layers.weight_bytes = static_cast<int>(bytes_of(summing.matrices));
    layers.tape_offset = layers.weight_bytes + other_bytes;
    for (MatrixPlan& matrix : summing.matrices) {
        matrix.panel_depth = matrix.inputs;
        matrix.panel_stride = matrix.inputs * matrix.band_outputs;
    }
    add_matrices(summing.matrices);
    stage.threads = summing.threads;
    stage.shared_bytes =
        std::max({stage.shared_bytes, layers.tape_offset + summing.tape_bytes, static_cast<int>(summing.pool_bytes)});
    stage.summed.push_back(std::move(layers));
}

void GradientPlanner::add_summing_chain(Stage stage, Summing summing) {
    const int stage_bytes = row_stage_bytes(summing.threads, plan_.source);
    add_summed(stage, std::move(summing), stage_bytes);
    stage.tiles = stage.summed.front().tiles;
    stage.team = stage.summed.front().team;
    stage.weight_bytes = stage.summed.front().weight_bytes;
    plan_.kind = PlanKind::resident;
    plan_.stages.push_back(std::move(stage));
}

void GradientPlanner::add_gradient_stage(std::vector<Summing> segments) {
    if (segments.empty()) return add_squares_stage();
    Stage stage{.kind = StageKind::segments, .kernel = "weight_gradients", .purpose = Purpose::param_gradients};
    for (Summing& part : segments) {
        SummedLayers& layers = part.layers;
        layers.input_slot += plan_.taped[layers.first_layer].input_slot;
        layers.gradient_slot += plan_.taped[layers.first_layer + layers.shapes.size() - 1].gradient_slot;
        layers.cost = cost_of(part);
        stage.team = std::max(stage.team, layers.team * layers.tiles / 2);
        add_summed(stage, std::move(part), 0);
    }
    plan_.stages.push_back(std::move(stage));
}

void GradientPlanner::add_squares_stage() {
    constexpr int kSide = device::kGradientSquare;
    Stage stage{.kind = StageKind::tape_gradients,
                .kernel = "weight_gradients",
                .purpose = Purpose::param_gradients,
                .threads = 2 * kWarpgroup,
                .blocks = 2,
                .team = 2 * kStepDepth,
                .shared_bytes = device::kTapeRingBuffers * device::kTapeRingBufferBytes};
    for (const Layer& layer : spec_.layers)
        stage.parts += divide_up(layer.outputs, kSide) * divide_up(layer.inputs, kSide);
    plan_.stages.push_back(stage);
}

}  // namespace kiln::detail
