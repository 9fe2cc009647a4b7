// Plans in which a warp works alone, with weights from global memory.
#include "instances/directory.cuh"
#include "schedule/planner.hpp"

namespace kiln::detail {
namespace {

class WarpPlanner : public Planner {
public:
    explicit WarpPlanner(const Task& task) : Planner(task) {
        plan_.has_global_weights = true;
        if (plan_.instruction == Instruction::wgmma) plan_.instruction = Instruction::mma_sync;
    }

    /// It has no stages.
    Plan for_user_kernel() && {
        if (subgraph_.layers.empty()) return std::move(plan_);
        add_whole_matrices(round_trip());
        for (std::size_t layer = 0; layer < subgraph_.layers.size(); ++layer) {
            plan_.taped.push_back({.slope_slot = plan_.tile_slots});
            plan_.tile_slots += slope_slots(layer, subgraph_.layers[layer].outputs);
        }
        // The user's own values need registers too.
        constexpr int kShareOfRegisters = 200;
        plan_.embedded_tiles =
            registers(plan_.matrices, 2, RowSource::taped) <= kShareOfRegisters ? choices_.tiles.value_or(2) : 1;
        return std::move(plan_);
    }

    std::optional<Plan> for_instances(int n_instances) && {
        // Among shuffled rows, every block reads every instance's weights.
        constexpr std::int64_t kMostWeightBytes = 4 << 20;
        constexpr int kMostColumns = 32;
        constexpr int kWarpgroups = 4;
        if (!half_ || subgraph_.layers.empty() || subgraph_.wiring || !grids_of(subgraph_.encoding).empty() ||
            !plan_.unrolled_encoding || std::max(subgraph_.n_inputs, subgraph_.n_outputs) > kMostColumns ||
            choices_.at_least > PlanKind::resident || choices_.encode_apart) {
            return {};
        }
        Order forward = round_trip();
        forward.resize(subgraph_.layers.size());
        add_whole_matrices(forward);
        const auto fits = [&](int tiles) {
            return registers(plan_.matrices, tiles, RowSource::encoded) <= 512 / kWarpgroups;
        };
        plan_.embedded_tiles = fits(2) ? choices_.tiles.value_or(2) : 1;
        plan_.source = RowSource::encoded;

        LocalInstancesStage stage;
        stage.n_instances = n_instances;
        stage.threads = std::min(choices_.warpgroups.value_or(kWarpgroups), 8) * kWarpgroup;
        stage.team = kWarpgroup;
        stage.shared_bytes =
            device::LocalLayout{stage.threads, n_instances, subgraph_.n_inputs, subgraph_.n_outputs}.bytes();
        if (!fits(1) || bytes_of(plan_.matrices) * n_instances > kMostWeightBytes ||
            stage.shared_bytes > plan_.architecture.shared_bytes) {
            return {};
        }
        plan_.stages.emplace_back(stage);
        return std::move(plan_);
    }

private:
    using Order = std::vector<std::pair<std::size_t, MatrixRole>>;

    void add_whole_matrices(const Order& order) {
        std::vector<MatrixPlan> matrices;
        for (const auto& [layer, role] : order) {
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
        plan_.kind = PlanKind::resident;
    }
};

}  // namespace

Plan plan_embedded(const Planner::Task& task) {
    return WarpPlanner(task).for_user_kernel();
}

std::optional<Plan> plan_local_instances(const Planner::Task& task, int n_instances) {
    return WarpPlanner(task).for_instances(n_instances);
}

}  // namespace kiln::detail
