#include "plan/plan.hpp"

#include "base/fail.hpp"
#include "base/integers.hpp"
#include "plan/encoding_cost.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

constexpr int kWarp = 32;
constexpr int kWarpgroup = 128;
constexpr int kStepDepth = 16;
constexpr int kCacheLine = 128;
constexpr int kMostRegisters = 255;
constexpr int kBookkeepingRegisters = 32;  // Addresses, counters and weights on their way to a product.
constexpr int kReadAheadInputs = 32;

class Planner {
public:
    Planner(const Spec& spec, const Architecture& architecture, const PlanChoices& choices)
        : spec_(spec), choices_(choices), half_(spec.precision == Precision::fp16) {
        plan_.architecture = architecture;
        plan_.element_bytes = half_ ? 2 : 4;
        plan_.unrolled_encoding = is_unrollable(spec.encoding);
    }

    Plan make() && {
        if (spec_.layers.empty()) {
            if (spec_.n_outputs > 0) plan_.stages.push_back(encode_stage(0));
        } else {
            choose_product();
            if (!plan_fused()) plan_layered();
        }
        place_grids();
        return std::move(plan_);
    }

private:
    void choose_product() {
        const Architecture& architecture = plan_.architecture;
        plan_.instruction = !half_ ? Instruction::fma : architecture.wgmma ? Instruction::wgmma : Instruction::mma_sync;
        plan_.half_sums = half_ && (spec_.accumulate == Accumulate::automatic ? architecture.half_rate_fp32_sums
                                                                              : spec_.accumulate == Accumulate::fp16);
    }

    [[nodiscard]] bool is_last(const Layer& layer) const { return &layer == &spec_.layers.back(); }
    [[nodiscard]] static int padded_inputs(const Layer& layer) { return round_up(layer.inputs, kStepDepth); }

    /// Products come 8 columns at a time, but what feeds another layer must fill whole steps.
    [[nodiscard]] int column_multiple(const Layer& layer) const { return is_last(layer) ? 8 : kStepDepth; }
    [[nodiscard]] int padded_outputs(const Layer& layer) const {
        return round_up(layer.outputs, column_multiple(layer));
    }

    [[nodiscard]] int operand_registers(int columns) const { return columns * plan_.element_bytes / 8; }
    [[nodiscard]] int sum_registers(int columns) const { return columns / (plan_.half_sums ? 4 : 2); }

    [[nodiscard]] int fused_registers(int tiles, bool encodes) const {
        int network = 0;
        for (const Layer& layer : spec_.layers) {
            network = std::max(network, operand_registers(padded_inputs(layer)) + sum_registers(padded_outputs(layer)));
        }
        if (!encodes) return kBookkeepingRegisters + tiles * network;
        const int features = operand_registers(spec_.encoding.width);
        const int inputs = spec_.n_inputs <= kReadAheadInputs ? spec_.n_inputs : 0;
        return kBookkeepingRegisters + inputs +
               std::max(tiles * network + (2 - tiles) * features, 2 * features + working_registers(spec_.encoding));
    }

    /// As many as the register file holds: they hide each other's waits.
    [[nodiscard]] int warpgroups_for(int registers) const {
        return choices_.warpgroups.value_or(std::clamp(512 / round_up(registers, 8), 2, 8));
    }

    [[nodiscard]] int row_stage_bytes(int threads) const { return threads * kStepDepth * plan_.element_bytes; }

    [[nodiscard]] int ring_bytes(int slab_bytes) const {
        return plan_.architecture.bulk_copies ? 6 * slab_bytes + 128 : 4 * slab_bytes;
    }

    /// The largest power of two of which a ring fits beside `other_bytes`.
    [[nodiscard]] int slab_bytes_beside(int other_bytes) const {
        int bytes = 32 * 1024;
        while (ring_bytes(bytes) + other_bytes > plan_.architecture.shared_bytes) bytes /= 2;
        return bytes;
    }

    [[nodiscard]] static Stage encode_stage(int scratch_columns) {
        constexpr int kThreads = 128;
        return {.kind = StageKind::encode,
                .kernel = "encode",
                .threads = kThreads,
                .team = kThreads,
                .shared_bytes = kThreads * (kWarp + 1) * static_cast<int>(sizeof(float)),
                .scratch_columns = scratch_columns};
    }

    void add_matrix(MatrixPlan matrix) {
        matrix.offset = plan_.working_elements;
        plan_.working_elements += matrix.elements();
        plan_.matrices.push_back(matrix);
    }

    bool plan_fused() {
        // Without tensor cores each product is written out in full, and wide ones take long to compile.
        const int widest = half_ ? 256 : 64;
        const auto too_wide = [&](const Layer& layer) { return layer.outputs > widest || layer.inputs > 2 * widest; };
        if (choices_.at_least == PlanKind::layered || std::ranges::any_of(spec_.layers, too_wide) ||
            fused_registers(1, false) > kMostRegisters) {
            return false;
        }
        const bool encodes =
            plan_.unrolled_encoding && !choices_.encode_apart && fused_registers(1, true) <= kMostRegisters;
        if (!encodes) plan_.stages.push_back(encode_stage(spec_.encoding.width));

        Stage stage{.kind = StageKind::fused, .kernel = "infer"};
        stage.tiles = fused_registers(2, encodes) <= kMostRegisters ? choices_.tiles.value_or(2) : 1;
        stage.threads = kWarpgroup * warpgroups_for(fused_registers(stage.tiles, encodes));
        const int staging = encodes ? row_stage_bytes(stage.threads) : 0;

        std::int64_t weight_bytes = 0;
        for (const Layer& layer : spec_.layers) {
            weight_bytes += std::int64_t{padded_inputs(layer)} * padded_outputs(layer) * plan_.element_bytes;
        }
        const bool resident =
            choices_.at_least != PlanKind::streamed && weight_bytes + staging <= plan_.architecture.shared_bytes;
        plan_.kind = resident ? PlanKind::resident : PlanKind::streamed;
        stage.weight_bytes = resident ? static_cast<int>(weight_bytes) : streamed_slab_bytes(staging);
        stage.team = resident ? kWarpgroup : stage.threads;
        stage.shared_bytes = (resident ? stage.weight_bytes : ring_bytes(stage.weight_bytes)) + staging;

        for (const Layer& layer : spec_.layers) {
            MatrixPlan matrix{.inputs = padded_inputs(layer), .band_outputs = padded_outputs(layer)};
            matrix.slab_stride =
                resident ? matrix.inputs * matrix.band_outputs : stage.weight_bytes / plan_.element_bytes;
            matrix.slab_depth =
                std::min(matrix.inputs, matrix.slab_stride / matrix.band_outputs / kStepDepth * kStepDepth);
            if (!resident) stage.slabs += matrix.slabs();
            add_matrix(matrix);
        }
        plan_.stages.push_back(stage);
        return true;
    }

    /// No larger than the largest layer, since whole slabs are copied; no smaller than one step of the widest.
    [[nodiscard]] int streamed_slab_bytes(int staging) const {
        int largest = 0;
        int step = 0;
        for (const Layer& layer : spec_.layers) {
            largest = std::max(largest, padded_inputs(layer) * padded_outputs(layer) * plan_.element_bytes);
            step = std::max(step, kStepDepth * padded_outputs(layer) * plan_.element_bytes);
        }
        return std::clamp(slab_bytes_beside(staging), step, largest);
    }

    void plan_layered() {
        plan_.kind = PlanKind::layered;
        plan_.stages.push_back(encode_stage(spec_.encoding.width));
        const int widest_band = half_ ? 128 : 64;
        const int deepest_slab = half_ ? 64 : 16;
        for (const Layer& layer : spec_.layers) {
            MatrixPlan matrix{.inputs = padded_inputs(layer), .bands = divide_up(layer.outputs, widest_band)};
            matrix.band_outputs = round_up(divide_up(layer.outputs, matrix.bands), column_multiple(layer));
            matrix.slab_depth = std::min(matrix.inputs, deepest_slab);
            matrix.slab_stride = matrix.slab_depth * matrix.band_outputs;

            Stage stage{.kind = StageKind::layer,
                        .kernel = is_last(layer) ? "last_layer"
                                                 : fmt::format("layer_{}_to_{}_activation_{}", layer.inputs,
                                                               layer.outputs, static_cast<int>(layer.activation)),
                        .threads = 2 * kWarpgroup,
                        .first_layer = static_cast<int>(plan_.matrices.size()),
                        .scratch_columns = is_last(layer) ? 0 : padded_outputs(layer)};
            const std::int64_t weight_bytes = matrix.elements() * plan_.element_bytes;
            const bool resident =
                weight_bytes <= plan_.architecture.shared_bytes && matrix.inputs % matrix.slab_depth == 0;
            stage.weight_bytes = resident ? static_cast<int>(weight_bytes) : matrix.slab_stride * plan_.element_bytes;
            stage.slabs = resident ? 0 : matrix.slabs();
            stage.team = resident ? kWarpgroup : stage.threads;
            stage.shared_bytes = resident ? stage.weight_bytes : ring_bytes(stage.weight_bytes);
            add_matrix(matrix);
            plan_.stages.push_back(stage);
        }
    }

    void place_grids() {
        for (const Encoding* grid : grids_of(spec_.encoding)) {
            const std::int64_t offset = round_up(plan_.working_elements, kCacheLine / plan_.element_bytes);
            plan_.grids.push_back({offset, choose_lookup(*grid, plan_.element_bytes, choices_.lookup)});
            plan_.working_elements = offset + std::get<Grid>(grid->kind).n_params;
        }
    }

    const Spec& spec_;
    const PlanChoices& choices_;
    bool half_;
    Plan plan_;
};

}  // namespace

int MatrixPlan::slabs() const {
    return bands * divide_up(inputs, slab_depth);
}

Plan make_plan(const Spec& spec, const Architecture& architecture, const PlanChoices& choices) {
    return Planner(spec, architecture, choices).make();
}

std::string_view name_of(PlanKind kind) {
    constexpr std::string_view kNames[] = {"encoding", "resident", "streamed", "layered"};
    return kNames[static_cast<int>(kind)];
}

std::string_view name_of(Instruction instruction) {
    constexpr std::string_view kNames[] = {"none", "mma.sync", "wgmma", "fma"};
    return kNames[static_cast<int>(instruction)];
}

}  // namespace kiln::detail
