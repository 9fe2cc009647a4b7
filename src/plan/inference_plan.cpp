#include "plan/planner.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

class InferencePlanner : public Planner {
public:
    using Planner::Planner;

    Plan make() && {
        if (spec_.layers.empty()) {
            if (spec_.n_outputs > 0) add_encode_stage(Destination::output, 0);
        } else if (!can_fuse() || !plan_fused()) {
            plan_layered();
        }
        return std::move(plan_);
    }

private:
    bool plan_fused() {
        std::vector<MatrixPlan> matrices;
        for (std::size_t layer = 0; layer < spec_.layers.size(); ++layer)
            matrices.push_back(fused_matrix(layer, MatrixRole::forward));
        if (registers(matrices, 1, RowSource::taped) > kMostRegisters) return false;
        if (registers(matrices, 1, nearest_source()) <= kMostRegisters) plan_.source = nearest_source();
        if (plan_.source == RowSource::taped) {
            add_encode_stage(Destination::tape, 0);
            plan_.tile_slots = slots(spec_.encoding.width);
        }

        Stage stage{.kind = StageKind::fused, .kernel = "infer", .columns = spec_.n_outputs};
        choose_block(stage, matrices, [&](int tiles) { return registers(matrices, tiles, plan_.source); });
        add_fused_stage(stage, matrices, row_stage_bytes(stage.threads, plan_.source));
        return true;
    }

    /// Layers take turns to write to the two halves of each record.
    void plan_layered() {
        int halves[2] = {};
        for (std::size_t layer = 0; layer < spec_.layers.size(); ++layer) {
            halves[layer % 2] = std::max(halves[layer % 2], slots(spec_.layers[layer].inputs));
        }
        plan_.tile_slots = halves[0] + halves[1];
        for (std::size_t layer = 0; layer < spec_.layers.size(); ++layer) {
            const int input_slot = layer % 2 == 0 ? 0 : halves[0];
            const int skipped = is_last(layer) ? 0 : slots(spec_.layers[layer + 1].skip_inputs);
            if (layer == 0 || spec_.layers[layer].skip_inputs != 0) add_encode_stage(Destination::tape, input_slot);
            add_layer_stage({.kernel = {},
                             .destination = is_last(layer) ? Destination::output : Destination::tape,
                             .input_slot = input_slot,
                             .output_slot = halves[0] - input_slot + skipped},
                            layered_matrix(layer, MatrixRole::forward));
        }
    }
};

}  // namespace

Plan plan_inference(const Planner::Task& task) {
    return InferencePlanner(task).make();
}

}  // namespace kiln::detail
