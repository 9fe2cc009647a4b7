#include "schedule/planner.hpp"

namespace kiln::detail {
namespace {

/// Its plan has no stages.
class EmbeddedPlanner : public Planner {
public:
    using Planner::Planner;

    Plan make() && {
        if (subgraph_.layers.empty()) return std::move(plan_);
        std::vector<MatrixPlan> matrices;
        for (const auto& [layer, role] : round_trip()) {
            const MatrixShape shape = shape_of(subgraph_.layers[layer], role);
            const int inputs = padded(shape.inputs);
            const int outputs = padded(shape.outputs);
            matrices.push_back({.layer = layer,
                                .role = role,
                                .inputs = inputs,
                                .band_outputs = outputs,
                                .panel_depth = inputs,
                                .panel_stride = inputs * outputs});
        }
        add_matrices(matrices);
        for (std::size_t layer = 0; layer < subgraph_.layers.size(); ++layer) {
            plan_.taped.push_back({.slope_slot = plan_.tile_slots});
            plan_.tile_slots += slope_slots(layer, subgraph_.layers[layer].outputs);
        }
        // The user's own values need registers too.
        constexpr int kShareOfRegisters = 200;
        plan_.kind = PlanKind::resident;
        plan_.embedded_tiles =
            registers(matrices, 2, RowSource::taped) <= kShareOfRegisters ? choices_.tiles.value_or(2) : 1;
        return std::move(plan_);
    }
};

}  // namespace

Plan plan_embedded(const Planner::Task& task) {
    return EmbeddedPlanner(task).make();
}

}  // namespace kiln::detail
