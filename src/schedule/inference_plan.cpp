#include "schedule/large_grid_planner.hpp"
#include "schedule/planner.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

class InferencePlanner : public Planner {
public:
    using Planner::Planner;

    std::optional<Plan> make() && {
        if (subgraph_.layers.empty()) {
            if (subgraph_.n_outputs > 0) add_encode_stage({});
        } else if (!can_fuse() || !plan_fused()) {
            if (subgraph_.wiring) return {};
            plan_layered();
        }
        return std::move(plan_);
    }

private:
    bool plan_fused() {
        std::vector<MatrixPlan> matrices;
        for (std::size_t layer = 0; layer < subgraph_.layers.size(); ++layer)
            matrices.push_back(fused_matrix(layer, MatrixRole::forward));
        if (registers(matrices, 1, RowSource::taped) > kMostRegisters) return false;
        if (registers(matrices, 1, nearest_source()) <= kMostRegisters) plan_.source = nearest_source();
        if (plan_.source == RowSource::taped) {
            add_encode_stage(0);
            plan_.tile_slots = slots(subgraph_.encoding.width);
        }

        FusedStage stage;
        choose_block(stage, matrices, [&](int tiles) { return registers(matrices, tiles, plan_.source); });
        place_weights(stage, matrices, row_stage_bytes(stage.threads, plan_.source));
        plan_.stages.emplace_back(stage);
        add_binning_stages(plan_, choices_);
        return true;
    }

    /// Layers take turns to write to the two halves of each record.
    void plan_layered() {
        int halves[2] = {};
        for (std::size_t layer = 0; layer < subgraph_.layers.size(); ++layer) {
            halves[layer % 2] = std::max(halves[layer % 2], slots(subgraph_.layers[layer].inputs));
        }
        plan_.tile_slots = halves[0] + halves[1];
        for (std::size_t layer = 0; layer < subgraph_.layers.size(); ++layer) {
            const int input_slot = layer % 2 == 0 ? 0 : halves[0];
            const int skipped = is_last(layer) ? 0 : slots(subgraph_.layers[layer + 1].skip_inputs);
            if (layer == 0 || subgraph_.layers[layer].skip_inputs != 0) add_encode_stage(input_slot);
            add_layer_stage({.destination = is_last(layer) ? Destination::output : Destination::tape,
                             .input_slot = input_slot,
                             .output_slot = halves[0] - input_slot + skipped},
                            layered_matrix(layer, MatrixRole::forward));
        }
    }
};

}  // namespace

std::optional<Plan> plan_inference(const Planner::Task& task) {
    return InferencePlanner(task).make();
}

}  // namespace kiln::detail
