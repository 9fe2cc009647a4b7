#include "base/integers.hpp"
#include "plan/level_stages.hpp"
#include "plan/planner.hpp"

#include <algorithm>
#include <limits>

namespace kiln::detail {
namespace {

/// The patch with the fewest blocks, then the fewest loads, that lets at most `warps` cover a matrix.
PatchPlan smallest_patch(const Layer& layer, int warps, Instruction instruction) {
    // A warpgroup's product has 64 outputs, of which a narrow layer would waste most.
    const bool by_warpgroup = instruction == Instruction::wgmma && layer.outputs > 32;
    PatchPlan best;
    int least_cost = std::numeric_limits<int>::max();
    for (int crew = 1; warps % crew == 0; crew *= 2) {
        for (int crew_down = 1; crew_down <= crew; crew_down *= 2) {
            if (by_warpgroup && crew_down % 4 != 0) continue;
            const int crew_across = crew / crew_down;
            const int down = divide_up(layer.outputs, 16 * crew_down);
            const int across = divide_up(layer.inputs, 16 * crew_across);
            // Each block down is also multiplied by its tile's unit.
            const int cost = 1000 * down * across + 3 * down + 2 * across;
            if (cost < least_cost) best = {down, across, crew_down, crew_across, by_warpgroup};
            least_cost = std::min(least_cost, cost);
        }
    }
    return best;
}

class TrainingPlanner : public Planner {
public:
    using Planner::Planner;

    Plan make() && {
        plan_.float_columns = spec_.encoding.width;
        plan_.input_columns = spec_.n_inputs + (is_second_order() ? 1 : 0);  // One more for the tangents' units.
        add_gather_stage(plan_, spec_, choices_);
        if (spec_.layers.empty()) {
            if (spec_.n_outputs > 0) add_encoding(Destination::output, 0, Purpose::predictions);
            add_seed_stage(Destination::output, 0);
        } else if (!can_fuse() || spec_.n_outputs > kWidestBand || !plan_chain()) {
            plan_layered();
        }
        if (spec_.deterministic && !spec_.layers.empty()) {
            plan_.stages.push_back({.kind = StageKind::settle_network,
                                    .kernel = "settle_network",
                                    .purpose = Purpose::param_gradients,
                                    .threads = kWarpgroup,
                                    .team = 1});
        }
        add_scatter_stages(plan_, spec_, choices_);
        plan_.stages.push_back(row_stage(StageKind::input_gradient, "input_gradient"));
        plan_.stages.back().purpose = Purpose::input_gradient;
        return std::move(plan_);
    }

private:
    [[nodiscard]] bool is_second_order() const { return plan_.operation == Operation::second_order; }

    void add_encoding(Destination destination, int output_slot, Purpose purpose = Purpose::always) {
        add_encode_stage(destination, output_slot, purpose);
        if (is_second_order()) {
            plan_.stages.back().kind = StageKind::encode_tangents;
            plan_.stages.back().shared_bytes = 0;
        }
    }

    [[nodiscard]] int chain_registers(const std::vector<MatrixPlan>& matrices, int tiles, bool encodes,
                                      bool shared = false) const {
        int slopes = 0;
        for (std::size_t layer = 0; layer < spec_.layers.size(); ++layer) {
            slopes =
                std::max(slopes, operand_registers(kColumnsPerSlot * slope_slots(layer, spec_.layers[layer].outputs)));
        }
        const int seed = tiles * padded(spec_.n_outputs) / 2;
        const int addresses = shared ? 0 : 32;  // Of the tape in global memory.
        return registers(matrices, tiles, encodes) + addresses + std::max(tiles * slopes, seed);
    }

    /// Lays out a record, and returns its slots. In shared memory, two layers' gradients at a time are enough.
    int lay_out_tape(bool shared, bool layered) {
        plan_.taped.clear();
        int next = 1;  // After the unit.
        int widest = 0;
        for (std::size_t layer = 0; layer < spec_.layers.size(); ++layer) {
            const Layer& shape = spec_.layers[layer];
            const MatrixPlan banded = layered_matrix(layer, MatrixRole::forward);
            TapedLayer taped{.input_slot = next};
            taped.slope_slot = taped.input_slot + slots(shape.inputs);
            taped.gradient_slot = taped.slope_slot + (layered ? banded.bands * slope_slots(layer, banded.band_outputs)
                                                              : slope_slots(layer, shape.outputs));
            next = taped.gradient_slot + (shared ? 0 : slots(shape.outputs));
            widest = std::max(widest, slots(shape.outputs));
            plan_.taped.push_back(taped);
        }
        if (!shared) return next;
        for (std::size_t layer = 0; layer < plan_.taped.size(); ++layer) {
            plan_.taped[layer].gradient_slot = next + static_cast<int>(layer % 2) * widest;
        }
        return next + 2 * widest;
    }

    bool plan_chain() {
        std::vector<MatrixPlan> matrices;
        for (const auto& [layer, role] : round_trip()) matrices.push_back(fused_matrix(layer, role));
        const bool may_encode = plan_.unrolled_encoding && !choices_.encode_apart && !is_second_order();
        // A tile and its tangents go together.
        const std::optional<int> wanted_tiles = is_second_order() ? 2 : choices_.tiles;

        if (!choices_.global_tape && choices_.at_least != PlanKind::streamed) {
            for (const auto& [warpgroups, tiles] :
                 {std::pair(4, 2), {4, 1}, {2, 2}, {2, 1}, {1, plan_.tile_stride()}}) {
                const bool wanted =
                    choices_.warpgroups.value_or(warpgroups) == warpgroups && wanted_tiles.value_or(tiles) == tiles;
                if (wanted && plan_shared_tape(matrices, warpgroups * kWarpgroup, tiles, may_encode)) return true;
            }
        }
        if (chain_registers(matrices, plan_.tile_stride(), false) > kMostRegisters) return false;
        const bool encodes = may_encode && chain_registers(matrices, 1, true) <= kMostRegisters;
        plan_.tile_slots = lay_out_tape(false, false);
        if (!encodes) add_encoding(Destination::tape, plan_.taped[0].input_slot);

        Stage stage{.kind = StageKind::chain, .kernel = "train", .input_slot = plan_.taped[0].input_slot};
        stage.tiles = chain_registers(matrices, 2, encodes) <= kMostRegisters ? wanted_tiles.value_or(2) : 1;
        stage.threads = kWarpgroup * warpgroups_for(chain_registers(matrices, stage.tiles, encodes));
        add_fused_stage(stage, matrices, encodes ? row_stage_bytes(stage.threads) : 0);
        add_tape_gradients_stage();
        return true;
    }

    /// The fastest way, if it fits: nothing but the inputs and the targets crosses global memory.
    bool plan_shared_tape(const std::vector<MatrixPlan>& matrices, int threads, int tiles, bool encodes) {
        const int warps = threads / kWarp;
        const int record_slots = lay_out_tape(true, false);
        int sums = 0;
        int pool_bytes = 0;
        for (std::size_t layer = 0; layer < spec_.layers.size(); ++layer) {
            const PatchPlan patch = plan_.taped[layer].patch =
                smallest_patch(spec_.layers[layer], warps, plan_.instruction);
            const int patch_sums = patch.down * (8 * patch.across + (spec_.layers[layer].bias ? 2 : 0));
            sums += patch_sums + 1;
            if (patch.crew_down * patch.crew_across < warps)
                pool_bytes = std::max(pool_bytes, patch_sums * 4 * threads);
        }
        const int tape_bytes = std::max(pool_bytes, warps * tiles * record_slots * kWarp * 2 * plan_.element_bytes);
        const int other_bytes = tape_bytes + (encodes ? row_stage_bytes(threads) : 0);
        if (sums + chain_registers(matrices, tiles, encodes, true) > std::min(kMostRegisters, 65536 / threads) ||
            bytes_of(matrices) + other_bytes > plan_.architecture.shared_bytes) {
            return false;
        }
        if (!encodes) {
            add_encoding(Destination::tape, 0);
            plan_.tile_slots = slots(spec_.encoding.width);
        }
        plan_.shared_tile_slots = record_slots;
        add_fused_stage({.kind = StageKind::chain, .kernel = "train", .threads = threads, .tiles = tiles}, matrices,
                        other_bytes);
        plan_.shared_tape_offset = plan_.stages.back().shared_bytes - tape_bytes;
        return true;
    }

    void plan_layered() {
        const std::size_t last = spec_.layers.size() - 1;
        const std::vector<TapedLayer>& taped = plan_.taped;
        plan_.tile_slots = lay_out_tape(false, true);
        plan_.float_columns = std::max(plan_.float_columns, spec_.n_outputs);
        for (std::size_t layer = 0; layer <= last; ++layer) {
            if (layer == 0 || spec_.layers[layer].skip_inputs != 0)
                add_encoding(Destination::tape, taped[layer].input_slot);
            add_layer_stage(
                {.kernel = {},
                 .destination = layer == last ? Destination::columns : Destination::tape_with_slopes,
                 .input_slot = taped[layer].input_slot,
                 .output_slot =
                     layer == last ? 0 : taped[layer + 1].input_slot + slots(spec_.layers[layer + 1].skip_inputs),
                 .slope_slot = taped[layer].slope_slot},
                layered_matrix(layer, MatrixRole::forward));
        }
        add_seed_stage(Destination::tape, taped[last].gradient_slot);
        for (std::size_t layer = last; layer > 0; --layer) {
            add_layer_stage({.kernel = {},
                             .destination = Destination::tape_through_slopes,
                             .input_slot = taped[layer].gradient_slot,
                             .output_slot = taped[layer - 1].gradient_slot,
                             .slope_slot = taped[layer - 1].slope_slot},
                            layered_matrix(layer, MatrixRole::backward));
        }
        for (std::size_t layer = 0; layer <= last; ++layer) {
            if (layer > 0 && spec_.layers[layer].skip_inputs == 0) continue;
            add_layer_stage(
                {.kernel = {},
                 .purpose = Purpose::feature_gradient,
                 .destination = layer == 0 ? Destination::feature_gradient : Destination::feature_gradient_sum,
                 .input_slot = taped[layer].gradient_slot},
                layered_matrix(layer, layer == 0 ? MatrixRole::backward : MatrixRole::skip));
        }
        add_tape_gradients_stage();
    }

    void add_seed_stage(Destination destination, int output_slot) {
        plan_.stages.push_back({.kind = StageKind::seed,
                                .kernel = "seed",
                                .threads = kWarpgroup,
                                .team = kWarpgroup,
                                .destination = destination,
                                .output_slot = output_slot});
    }

    void add_tape_gradients_stage() {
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
};

}  // namespace

Plan plan_training(const Planner::Task& task) {
    return TrainingPlanner(task).make();
}

}  // namespace kiln::detail
