#include "plan/planner.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::detail {
namespace {

/// Its one stage is never launched. It says how many tiles go through the network at once.
class EmbeddedPlanner : public Planner {
public:
    using Planner::Planner;

    Plan make() && {
        if (spec_.layers.empty()) return std::move(plan_);
        std::vector<MatrixPlan> matrices;
        for (const auto& [layer, role] : round_trip()) {
            const MatrixShape shape = shape_of(spec_.layers[layer], role);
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
        for (std::size_t layer = 0; layer < spec_.layers.size(); ++layer) {
            plan_.taped.push_back({.slope_slot = plan_.tile_slots});
            plan_.tile_slots += slope_slots(layer, spec_.layers[layer].outputs);
        }
        // The user's own values need registers too.
        constexpr int kShareOfRegisters = 200;
        plan_.kind = PlanKind::resident;
        plan_.stages.push_back(
            {.kind = StageKind::fused,
             .kernel = {},
             .tiles = registers(matrices, 2, RowSource::taped) <= kShareOfRegisters ? choices_.tiles.value_or(2) : 1});
        return std::move(plan_);
    }
};

}  // namespace

Plan plan_embedded(const Planner::Task& task) {
    return EmbeddedPlanner(task).make();
}

std::string embedding_problem(const Spec& spec) {
    constexpr int kWidestLayer = 256;
    constexpr int kWidestEncoding = 512;
    constexpr int kMostUnrolledColumns = 2048;
    if (spec.n_outputs == 0) return "it has no outputs";
    if (std::max(spec.n_inputs, spec.encoding.width) > kWidestEncoding) {
        return fmt::format("it has {} inputs and {} encoded columns; the limit for each is {}", spec.n_inputs,
                           spec.encoding.width, kWidestEncoding);
    }
    for (const Layer& layer : spec.layers) {
        if (layer.outputs > kWidestLayer)
            return fmt::format("a layer is {} wide; the limit is {}", layer.outputs, kWidestLayer);
    }
    if (unrolled_columns(spec) > kMostUnrolledColumns) {
        return fmt::format("its layers, counting a run of equal ones once, are {} wide together; the limit is {}",
                           unrolled_columns(spec), kMostUnrolledColumns);
    }
    return {};
}

}  // namespace kiln::detail
