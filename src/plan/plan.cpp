#include "plan/plan.hpp"

#include "base/fail.hpp"
#include "base/integers.hpp"
#include "plan/planner.hpp"

#include <algorithm>
#include <set>

namespace kiln::detail {

int MatrixPlan::panels() const {
    return bands * divide_up(inputs, panel_depth);
}

const MatrixPlan& Plan::matrix(std::size_t layer, MatrixRole role, std::size_t from) const {
    return *std::ranges::find_if(std::span(matrices).subspan(from),
                                 [&](const MatrixPlan& one) { return one.layer == layer && one.role == role; });
}

std::vector<const Stage*> Plan::distinct_stages() const {
    std::vector<const Stage*> distinct;
    std::set<std::string_view> names;
    for (const Stage& stage : stages) {
        if (names.insert(stage.kernel).second) distinct.push_back(&stage);
    }
    return distinct;
}

bool Plan::has_stage(StageKind stage_kind) const {
    return std::ranges::find(stages, stage_kind, &Stage::kind) != stages.end();
}

Plan make_plan(Operation operation, const Spec& spec, const Architecture& architecture, const PlanChoices& choices) {
    if (spec.precision == Precision::bf16 && !architecture.bfloat16) {
        fail(ErrorKind::unavailable, R"("precision": "bf16" needs sm_80 (Ampere) or later; {} offers fp16 and fp32)",
             architecture.name());
    }
    const Planner::Task task{operation, spec, architecture, choices};
    if (operation == Operation::inference) return plan_inference(task);
    Plan plan = operation == Operation::embedded ? plan_embedded(task) : plan_training(task);
    if (spec.precision == Precision::fp16 && !spec.layers.empty()) {
        plan.gain_offset = plan.matrix_elements;
        plan.matrix_elements += std::ssize(spec.layers) * int{sizeof(int)} / plan.element_bytes;
    }
    return plan;
}

std::vector<LayerRun> layer_runs(const Spec& spec, std::size_t longest) {
    const auto alike = [](const Layer& a, const Layer& b) {
        return a.inputs == b.inputs && a.outputs == b.outputs && a.activation == b.activation &&
               a.skip_inputs + b.skip_inputs == 0;
    };
    std::vector<LayerRun> runs;
    for (std::size_t layer = 0; layer < spec.layers.size(); ++layer) {
        const bool is_inner = layer > 1 && layer + 1 < spec.layers.size();
        if (is_inner && runs.back().count < longest && alike(spec.layers[layer - 1], spec.layers[layer])) {
            ++runs.back().count;
        } else {
            runs.push_back({layer});
        }
    }
    return runs;
}

int unrolled_columns(const Spec& spec) {
    constexpr int kLeastCost = 48;  // However narrow a layer is.
    int columns = 0;
    for (const LayerRun& run : layer_runs(spec)) columns += std::max(spec.layers[run.first].outputs, kLeastCost);
    return columns;
}

MatrixShape shape_of(const Layer& layer, MatrixRole role) {
    if (role == MatrixRole::forward) return {layer.outputs, layer.inputs, 0};
    if (role == MatrixRole::skip) return {layer.skip_inputs, layer.outputs, 0};
    return {layer.inputs - layer.skip_inputs, layer.outputs, layer.skip_inputs};
}

bool has_half_sums(const Spec& spec, const Plan& plan, const MatrixPlan& matrix) {
    return plan.half_sums && (matrix.role != MatrixRole::forward || matrix.layer + 1 < spec.layers.size());
}

std::vector<std::int64_t> table_offsets(const Spec& spec) {
    constexpr int kCacheLineElements = 64;
    std::vector<std::int64_t> offsets = {0};
    for (const Encoding* grid : grids_of(spec.encoding)) {
        offsets.push_back(round_up(offsets.back() + std::get<Grid>(grid->kind).n_params, kCacheLineElements));
    }
    return offsets;
}

std::string_view name_of(Precision precision) {
    constexpr std::string_view kNames[] = {"fp16", "fp32", "bf16"};
    return kNames[static_cast<int>(precision)];
}

std::string_view name_of(Operation operation) {
    constexpr std::string_view kNames[] = {"inference", "training", "second_order", "embedded"};
    return kNames[static_cast<int>(operation)];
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
