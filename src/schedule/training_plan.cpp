#include "schedule/gradient_planner.hpp"
#include "schedule/level_planner.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

class TrainingPlanner : public GradientPlanner {
public:
    using GradientPlanner::GradientPlanner;

    std::optional<Plan> make() && {
        plan_.float_columns = subgraph_.encoding.width;
        plan_.input_columns = subgraph_.n_inputs + plan_.tile_stride() - 1;  // One more for the tangents' units.
        if (subgraph_.layers.empty()) {
            if (subgraph_.n_outputs > 0) add_encode_stage({}, Purpose::predictions);
            plan_.stages.emplace_back(SeedStage(std::nullopt));
        } else if (!can_fuse() || subgraph_.n_outputs > kWidestBand || !plan_chain()) {
            if (subgraph_.wiring) return {};
            plan_layered();
        }
        if (subgraph_.deterministic && subgraph_.trains_layers())
            plan_.stages.emplace_back(SettleNetworkStage(subgraph_.n_network_params));
        add_scatter_stages(plan_, choices_);
        plan_.stages.emplace_back(InputGradientStage());
        return std::move(plan_);
    }

private:
    /// Lays out a record in global memory. Inputs, slopes and gradients each lie together, so a loop can step through
    /// them.
    void lay_out_tape(const std::vector<Summing>& segments, bool layered) {
        const std::size_t count = subgraph_.layers.size();
        plan_.taped.assign(count, {.is_joint = segments.empty()});
        for (const Summing& segment : segments) plan_.taped[segment.layers.first_layer].is_joint = true;
        int& next = plan_.tile_slots = device::kFirstInputSlot;
        for (std::size_t layer = 0; layer < count; ++layer) {
            plan_.taped[layer].input_slot = next;
            if (plan_.taped[layer].is_joint) next += slots(subgraph_.layers[layer].inputs);
        }
        for (std::size_t layer = 0; layer < count; ++layer) {
            const MatrixPlan banded =
                layered ? layered_matrix(layer, MatrixRole::forward) : fused_matrix(layer, MatrixRole::forward);
            plan_.taped[layer].slope_slot = next;
            next += layered ? banded.bands * slope_slots(layer, banded.band_outputs)
                            : slope_slots(layer, banded.bands * banded.band_outputs);
        }
        for (std::size_t layer = 0; layer < count; ++layer) {
            plan_.taped[layer].gradient_slot = next;
            if (is_last(layer) || plan_.taped[layer + 1].is_joint) next += slots(subgraph_.layers[layer].outputs);
        }
    }

    /// One launch for the whole network, forward and backward, unless its activations do not fit in registers.
    bool plan_chain() {
        std::vector<MatrixPlan> matrices;
        for (const auto& [layer, role] : round_trip()) matrices.push_back(fused_matrix(layer, role));
        if (std::vector<Summing> whole = sum_in_chain(matrices, nearest_source()); !whole.empty()) {
            plan_.source = nearest_source();
            if (plan_.source == RowSource::taped) {
                add_encode_stage(0);
                plan_.tile_slots = slots(subgraph_.encoding.width);
            }
            add_summing_chain(std::move(whole), std::move(matrices));
            return true;
        }
        if (subgraph_.wiring) return false;

        const auto needed = [&](int tiles, RowSource source) {
            constexpr int kTapeAddresses = 32;
            return chain_registers(matrices, tiles, source) + kTapeAddresses;
        };
        if (needed(plan_.tile_stride(), RowSource::taped) > kMostRegisters) return false;
        if (needed(1, nearest_source()) <= kMostRegisters) plan_.source = nearest_source();
        std::vector<Summing> segments = cut_into_segments(SIZE_MAX);
        lay_out_tape(segments, false);
        ChainStage stage;
        stage.input_slot = plan_.taped[0].input_slot;
        if (plan_.source == RowSource::taped) add_encode_stage(stage.input_slot);
        choose_block(stage, matrices, [&](int tiles) { return needed(tiles, plan_.source); });
        place_weights(stage, matrices, row_stage_bytes(stage.threads, plan_.source));
        plan_.stages.emplace_back(stage);
        add_gradient_stage(std::move(segments));
        return true;
    }

    void plan_layered() {
        const std::size_t last = subgraph_.layers.size() - 1;
        const std::vector<TapedLayer>& taped = plan_.taped;
        lay_out_tape({}, true);
        plan_.float_columns = std::max(plan_.float_columns, subgraph_.n_outputs);
        for (std::size_t layer = 0; layer <= last; ++layer) {
            if (layer == 0 || subgraph_.layers[layer].skip_inputs != 0) add_encode_stage(taped[layer].input_slot);
            add_layer_stage(
                {.destination = layer == last ? Destination::columns : Destination::tape_with_slopes,
                 .input_slot = taped[layer].input_slot,
                 .output_slot =
                     layer == last ? 0 : taped[layer + 1].input_slot + slots(subgraph_.layers[layer + 1].skip_inputs),
                 .slope_slot = taped[layer].slope_slot},
                layered_matrix(layer, MatrixRole::forward));
        }
        plan_.stages.emplace_back(SeedStage(taped[last].gradient_slot));
        for (std::size_t layer = last; layer > 0; --layer) {
            add_layer_stage({.destination = Destination::tape_through_slopes,
                             .input_slot = taped[layer].gradient_slot,
                             .output_slot = taped[layer - 1].gradient_slot,
                             .slope_slot = taped[layer - 1].slope_slot},
                            layered_matrix(layer, MatrixRole::backward));
        }
        for (std::size_t layer = 0; layer <= last; ++layer) {
            if (layer > 0 && subgraph_.layers[layer].skip_inputs == 0) continue;
            add_layer_stage(
                {.destination = layer == 0 ? Destination::feature_gradient : Destination::feature_gradient_sum,
                 .input_slot = taped[layer].gradient_slot,
                 .purpose = Purpose::feature_gradient},
                layered_matrix(layer, layer == 0 ? MatrixRole::backward : MatrixRole::skip));
        }
        add_gradient_stage(cut_into_segments(1));
    }
};

}  // namespace

std::optional<Plan> plan_training(const Planner::Task& task) {
    return TrainingPlanner(task).make();
}

}  // namespace kiln::detail
