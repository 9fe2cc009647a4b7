#include "schedule/planner.hpp"

#include "base/integers.hpp"
#include "schedule/encoding_cost.hpp"
#include "schedule/level_planner.hpp"

#include <algorithm>
#include <set>

namespace kiln::detail {

Planner::Planner(const Task& task)
    : subgraph_(task.subgraph), choices_(task.choices), half_(subgraph_.precision != Precision::fp32) {
    plan_.subgraph = subgraph_;
    plan_.architecture = task.architecture;
    plan_.operation = task.operation;
    plan_.element_bytes = half_ ? 2 : 4;
    choose_for_grids(plan_, choices_);
    add_gather_stages(plan_, choices_);
    plan_.unrolled_encoding = is_unrollable(subgraph_.encoding, plan_.gathered_columns != 0);
    if (subgraph_.layers.empty()) return;
    const bool by_warpgroup = task.architecture.wgmma && !choices_.mma_sync;
    plan_.instruction = !half_ ? Instruction::fma : by_warpgroup ? Instruction::wgmma : Instruction::mma_sync;
    const bool faster_in_half = task.architecture.half_rate_fp32_sums && !plan_.is_training();
    plan_.half_sums =
        subgraph_.precision == Precision::fp16 &&
        (subgraph_.accumulate == Accumulate::automatic ? faster_in_half : subgraph_.accumulate == Accumulate::fp16);
}

/// MMAs come 8 columns at a time, but what feeds another MMA must fill whole steps.
int Planner::column_multiple(std::size_t layer) const {
    return is_last(layer) && !plan_.is_training() ? 8 : kStepDepth;
}

bool Planner::can_fuse() const {
    constexpr std::size_t kMostWiredNodes = 24;
    // Without tensor cores each MMA is written out in full, and wide ones take long to compile.
    const int widest = half_ ? 4 * kWidestBand : 64;
    const auto fits = [&](const Layer& layer) {
        return layer.outputs <= widest &&
               layer.inputs - layer.skip_inputs <= (plan_.is_training() || half_ ? widest : 2 * widest);
    };
    const int most_columns = half_ ? 1536 : 512;
    // Each value of a wiring is one band.
    const auto is_narrow = [](const Wiring::Node& node) {
        constexpr int kMostFormulaValues = 512;
        if (node.formula && (node.formula->n_inputs > kWidestBand / 2 || node.formula->n_values() > kMostFormulaValues))
            return false;
        return node.width <= kWidestBand;
    };
    if (subgraph_.wiring &&
        (subgraph_.n_outputs > kWidestBand || !std::ranges::all_of(subgraph_.wiring->nodes, is_narrow) ||
         subgraph_.wiring->nodes.size() > kMostWiredNodes)) {
        return false;
    }
    return choices_.at_least != PlanKind::layered && unrolled_columns(subgraph_.layers) <= most_columns &&
           std::ranges::all_of(subgraph_.layers, fits);
}

MatrixPlan Planner::fused_matrix(std::size_t layer, MatrixRole role, int widest_band) const {
    const MatrixShape shape = shape_of(subgraph_.layers[layer], role);
    MatrixPlan matrix{.layer = layer, .role = role, .inputs = padded(shape.inputs)};
    matrix.bands = divide_up(shape.outputs, shape.outputs > kWidestBand ? kWidestBand : widest_band);
    matrix.band_outputs = matrix.bands == 1 ? round_up(shape.outputs, column_multiple(layer))
                                            : round_up(divide_up(padded(shape.outputs), matrix.bands), 8);
    // Where bands are a loop, each of its rounds must fill a whole word with the slopes of ReLU.
    if (shape.outputs > device::kMostUnrolledOutputs && plan_.is_training()) {
        matrix.band_outputs = kWidestBand / 2;
        matrix.bands = divide_up(shape.outputs, matrix.band_outputs);
    }
    return matrix;
}

std::vector<std::pair<std::size_t, MatrixRole>> Planner::round_trip() const {
    std::vector<std::pair<std::size_t, MatrixRole>> order;
    for (std::size_t layer = 0; layer < subgraph_.layers.size(); ++layer)
        order.emplace_back(layer, MatrixRole::forward);
    for (std::size_t layer = subgraph_.layers.size(); layer-- > 0;) {
        if (subgraph_.layers[layer].skip_inputs != 0) order.emplace_back(layer, MatrixRole::skip);
        order.emplace_back(layer, MatrixRole::backward);
    }
    return order;
}

int Planner::slope_slots(std::size_t layer, int columns) const {
    const Activation& activation = subgraph_.layers[layer].activation;
    const bool as_bits = half_ && activation.is<activations::ReLU>() && !plan_.is_second_order();
    using enum device::SlopeForm;
    return device::slope_slots(is_last(layer) || activation.is<activations::None>() ? none
                               : as_bits                                            ? bits
                                                                                    : values,
                               padded(columns));
}

RowSource Planner::nearest_source() const {
    if (choices_.encode_apart || plan_.operation == Operation::second_order) return RowSource::taped;
    const Encoding& encoding = subgraph_.encoding;
    if (std::holds_alternative<Identity>(encoding.kind) && subgraph_.input_ranges.empty() && !encoding.warp &&
        encoding.n_inputs == subgraph_.n_inputs && subgraph_.n_inputs > kStepDepth &&
        encoding.width == padded(subgraph_.n_inputs)) {
        return RowSource::direct;
    }
    return plan_.unrolled_encoding ? RowSource::encoded : RowSource::taped;
}

/// The most that a tile of a wiring holds while one of its nodes runs: what later ones read, or its gradient.
int Planner::waiting_registers() const {
    constexpr int kFragmentColumns = 8;
    const Wiring& wiring = *subgraph_.wiring;
    std::set<std::pair<int, int>> fragments;  // By value and number.
    const auto keep = [&](const Wiring::Pieces& pieces) {
        for (const auto& [value, first, count] : pieces) {
            for (int column = first; column < first + count; ++column)
                fragments.emplace(value, column / kFragmentColumns);
        }
    };
    keep(wiring.outputs);
    int most = 0;
    for (auto node = std::ssize(wiring.nodes); node-- > 0;) {
        int count = 0;
        for (const auto& [value, number] : fragments) {
            if (value <= node)
                count +=
                    value == 0 && !plan_.is_training() ? operand_registers(kFragmentColumns) : kFragmentColumns / 2;
        }
        for (const Wiring::Node& earlier : std::span(wiring.nodes).first(plan_.is_training() ? node : 0)) {
            const Activation& last = earlier.n_layers == 0
                                         ? earlier.activation
                                         : subgraph_.layers[earlier.first_layer + earlier.n_layers - 1].activation;
            if (!last.is<activations::None>()) count += round_up(earlier.width, kFragmentColumns) / 2;  // Its slopes.
            if (earlier.formula) count += earlier.formula->n_inputs;
        }
        // A lane holds a whole row of a formula, which is as much as it has of two tiles.
        if (const auto& formula = wiring.nodes[node].formula) count += formula->n_inputs + formula->width();
        most = std::max(most, count);
        keep(wiring.nodes[node].inputs);
    }
    return most;
}

int Planner::registers(std::span<const MatrixPlan> matrices, int tiles, RowSource source) const {
    constexpr int kReadAheadInputs = 32;
    // Addresses, counters, and weights on their way to an MMA.
    int bookkeeping = plan_.instruction == Instruction::wgmma ? 24 : 48;
    // Any activation but these is a chain of instructions, and many pairs are in it at once.
    const auto is_cheap = [](const Layer& layer) {
        return layer.is_last() || layer.activation.is<activations::None>() || layer.activation.is<activations::ReLU>();
    };
    if (!std::ranges::all_of(subgraph_.layers, is_cheap)) bookkeeping += infers_by_warpgroup() ? 8 : 24;
    if (std::ranges::any_of(subgraph_.layers, &Layer::bias)) bookkeeping += 8;
    // The features, or their gradient, wait for the last layer that takes them.
    bookkeeping += tiles * operand_registers(std::ranges::max(subgraph_.layers, {}, &Layer::skip_inputs).skip_inputs);
    if (subgraph_.wiring) bookkeeping += tiles * waiting_registers();
    int network = 0;
    for (const MatrixPlan& matrix : matrices) {
        const int sums = matrix.band_outputs / (plan_.has_half_sums(matrix) ? 4 : 2);
        // The results of a wider layer wait in local memory.
        const int results = matrix.bands * matrix.band_outputs > device::kMostUnrolledOutputs
                                ? 0
                                : (matrix.bands - 1) * matrix.band_outputs;
        network = std::max(network, operand_registers(matrix.inputs + results) + sums);
    }
    if (source == RowSource::taped) return bookkeeping + tiles * network;
    const int features = operand_registers(subgraph_.encoding.width);
    // Inputs arrive in fp32.
    if (source == RowSource::direct) return bookkeeping + 16 + std::max(tiles * network, (3 * tiles - 1) * features);
    const int inputs = subgraph_.n_inputs <= kReadAheadInputs ? subgraph_.n_inputs : 0;
    int encoding = 2 * features + working_registers(subgraph_.encoding, plan_.gathered_columns != 0);
    // Ahead of mma.sync, ptxas starts the loads of many levels at once, and spills rather than start fewer.
    if (plan_.instruction == Instruction::mma_sync && plan_.gathered_columns == 0) {
        std::int64_t vertices = 0;
        for (const Encoding* grid : grids_of(subgraph_.encoding))
            vertices += std::ssize(std::get<Grid>(grid->kind).levels) << std::get<Grid>(grid->kind).n_dims();
        encoding += static_cast<int>(std::min<std::int64_t>(vertices, 128) / 3);
    }
    return inputs + std::max(bookkeeping + tiles * network + (2 - tiles) * features, bookkeeping + encoding);
}

void Planner::choose_block(NetworkStage& stage, std::span<const MatrixPlan> matrices,
                           const std::function<int(int)>& registers_for) const {
    // While one band's results wait, ptxas needs room to arrange the next one's sums.
    const int margin = std::ranges::max(matrices, {}, &MatrixPlan::bands).bands > 1 ? 32 : 0;
    // As many as the register file holds: they hide each other's waits.
    // Where `wgmma` infers behind an encoding with no lookups, a few registers too many cost no spill.
    constexpr int kFourWarpgroups = 128;
    const int leeway =
        infers_by_warpgroup() && plan_.source == RowSource::encoded && !plan_.looks_up_in_place() ? 8 : 0;
    const auto warpgroups_for = [&](int tiles) {
        const int needed = round_up(registers_for(tiles) + margin, 8);
        return std::clamp(512 / (needed == kFourWarpgroups + leeway ? kFourWarpgroups : needed), 2, 6);
    };
    // `wgmma` reads the weights for each tile anyway, so a second tile is not worth a warpgroup, unless the encoding
    // is what takes the registers.
    constexpr int kEnoughWarpgroups = 4;
    const bool is_resident = bytes_of(matrices) + row_stage_bytes(kEnoughWarpgroups * kWarpgroup, plan_.source) <=
                             plan_.architecture.shared_bytes;
    const bool network_fits = registers(matrices, 2, RowSource::taped) < 512 / kEnoughWarpgroups;
    const bool one_is_better = infers_by_warpgroup() && is_resident &&
                               !(plan_.source == RowSource::encoded && network_fits) &&
                               warpgroups_for(2) < std::min(warpgroups_for(1), kEnoughWarpgroups);
    // Behind so many lookups, a second tile only takes longer to compile.
    const bool one_is_enough =
        infers_by_warpgroup() && plan_.looks_up_in_place() && subgraph_.encoding.width >= kWidestBand;
    const int tiles = choices_.tiles.value_or(one_is_better || one_is_enough ? 1 : 2);
    stage.tiles = registers_for(2) + margin <= kMostRegisters ? tiles : 1;
    stage.tiles = std::max(stage.tiles, plan_.tile_stride());  // A tile and its tangents go together.
    stage.threads = kWarpgroup * warpgroups_for(stage.tiles);
    // Long rows into a narrow network wait for memory, which three warpgroups keep busy.
    if (one_is_better && stage.tiles == 1 && plan_.source == RowSource::direct && subgraph_.has_only_narrow_layers())
        stage.threads = std::min(stage.threads, 3 * kWarpgroup);
    if (const std::optional<int> warpgroups = wanted_warpgroups())
        ask_for_warpgroups(stage, *warpgroups, registers_for(stage.tiles));
}

std::optional<int> Planner::wanted_warpgroups() const {
    if (choices_.warpgroups) return choices_.warpgroups;
    // Behind a few lookups, a narrow network gains more from warps than from registers.
    const bool wants_warps = half_ && !plan_.is_training() && subgraph_.has_only_narrow_layers() && !subgraph_.wiring &&
                             plan_.source == RowSource::encoded && !grids_of(subgraph_.encoding).empty();
    if (!wants_warps) return {};
    return infers_by_warpgroup() ? 8 : 6;
}

void Planner::ask_for_warpgroups(NetworkStage& stage, int warpgroups, int needed_registers) const {
    constexpr int kMostThreads = 1024;
    const int blocks = divide_up(warpgroups * kWarpgroup, kMostThreads);
    const int threads = warpgroups * kWarpgroup / blocks;
    // The estimate allows for the worst moment. With fewer registers, ptxas often just starts fewer loads at once.
    const bool has_registers = needed_registers <= 2 * (512 / warpgroups);
    if (has_registers && 2 * row_stage_bytes(threads, plan_.source) <= plan_.architecture.shared_bytes) {
        stage.threads = threads;
        stage.blocks = blocks;
    }
}

std::int64_t Planner::bytes_of(std::span<const MatrixPlan> matrices) const {
    std::int64_t elements = 0;
    for (const MatrixPlan& matrix : matrices)
        elements += std::int64_t{matrix.inputs} * matrix.band_outputs * matrix.bands;
    return elements * plan_.element_bytes;
}

int Planner::ring_bytes(int panel_bytes) const {
    return plan_.architecture.bulk_copies ? device::kBulkStreamBuffers * panel_bytes + device::kBulkBarrierBytes
                                          : device::kStreamBuffers * panel_bytes;
}

void Planner::add_matrices(std::span<const MatrixPlan> matrices) {
    constexpr int kBiasRun = 32;
    const std::size_t first = plan_.matrices.size();
    for (const MatrixPlan& matrix : matrices) {
        plan_.matrices.emplace_back(matrix).offset = plan_.matrix_elements;
        plan_.matrix_elements += matrix.elements();
    }
    for (MatrixPlan& matrix : std::span(plan_.matrices).subspan(first)) {
        if (matrix.role != MatrixRole::forward || !subgraph_.layers[matrix.layer].bias) continue;
        matrix.bias_offset = plan_.matrix_elements;
        matrix.bias_stride = round_up(matrix.band_outputs, kBiasRun);
        plan_.matrix_elements += std::int64_t{matrix.bands} * matrix.bias_stride;
    }
}

void Planner::place_weights(NetworkStage& stage, std::vector<MatrixPlan> matrices, int other_bytes) {
    const int room = plan_.architecture.shared_bytes - other_bytes;
    const bool resident = choices_.at_least != PlanKind::streamed && bytes_of(matrices) <= room;
    plan_.kind = resident ? PlanKind::resident : PlanKind::streamed;

    // Whole panels are copied, so they are no larger than the largest band.
    // Ahead of mma.sync, ptxas reads a deeper one so far ahead that it runs out of registers.
    int panel_bytes = (plan_.instruction == Instruction::mma_sync ? 16 : 32) * 1024;
    while (ring_bytes(panel_bytes) > room) panel_bytes /= 2;
    int largest = 0;
    for (const MatrixPlan& matrix : matrices) largest = std::max(largest, matrix.inputs * matrix.band_outputs);
    const int panel_elements = std::min(panel_bytes / plan_.element_bytes, largest);

    stage.weight_bytes = resident ? static_cast<int>(bytes_of(matrices)) : panel_elements * plan_.element_bytes;
    stage.team = resident ? kWarpgroup : stage.threads;
    stage.shared_bytes = (resident ? stage.weight_bytes : ring_bytes(stage.weight_bytes)) + other_bytes;
    for (MatrixPlan& matrix : matrices) {
        matrix.panel_stride = resident ? matrix.inputs * matrix.band_outputs : panel_elements;
        matrix.panel_depth =
            std::min(matrix.inputs, matrix.panel_stride / matrix.band_outputs / kStepDepth * kStepDepth);
        if (!resident) stage.panels += matrix.panels();
    }
    add_matrices(matrices);
}

MatrixPlan Planner::layered_matrix(std::size_t layer, MatrixRole role) const {
    const MatrixShape shape = shape_of(subgraph_.layers[layer], role);
    const int outputs = shape.outputs;
    MatrixPlan matrix{.layer = layer, .role = role, .inputs = padded(shape.inputs)};
    matrix.bands = divide_up(outputs, half_ ? kWidestBand : 64);
    matrix.band_outputs = round_up(divide_up(outputs, matrix.bands), column_multiple(layer));
    matrix.panel_depth = std::min(matrix.inputs, half_ ? 64 : 16);
    matrix.panel_stride = matrix.panel_depth * matrix.band_outputs;
    return matrix;
}

void Planner::add_layer_stage(const LayerPlaces& places, const MatrixPlan& matrix) {
    const std::int64_t weight_bytes = matrix.elements() * plan_.element_bytes;
    const bool resident = weight_bytes <= plan_.architecture.shared_bytes && matrix.inputs % matrix.panel_depth == 0;
    plan_.kind = PlanKind::layered;
    LayerStage stage;
    stage.purpose = places.purpose;
    stage.destination = places.destination;
    stage.input_slot = places.input_slot;
    stage.output_slot = places.output_slot;
    stage.slope_slot = places.slope_slot;
    stage.threads = 2 * kWarpgroup;
    stage.team = resident ? kWarpgroup : stage.threads;
    stage.matrix = plan_.matrices.size();
    stage.weight_bytes = resident ? static_cast<int>(weight_bytes) : matrix.panel_stride * plan_.element_bytes;
    stage.panels = resident ? 0 : matrix.panels();
    stage.shared_bytes = resident ? stage.weight_bytes : ring_bytes(stage.weight_bytes);
    add_matrices({&matrix, 1});
    plan_.stages.emplace_back(stage);
}

}  // namespace kiln::detail
