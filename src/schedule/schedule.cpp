#include "schedule/schedule.hpp"

#include "base/fail.hpp"
#include "schedule/cut.hpp"
#include "schedule/planner.hpp"
#include "schedule/steps.hpp"
#include "stages/scratch.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace kiln::detail {
namespace {

/// Nothing if the subgraph has a wiring, and one launch cannot run it.
std::optional<Plan> make_plan(const Planner::Task& task) {
    if (task.operation == Operation::inference) return plan_inference(task);
    std::optional<Plan> plan = task.operation == Operation::embedded ? plan_embedded(task) : plan_training(task);
    if (plan && task.subgraph.precision == Precision::fp16 && !task.subgraph.layers.empty()) {
        plan->gain_offset = plan->matrix_elements;
        plan->matrix_elements += std::ssize(task.subgraph.layers) * int{sizeof(int)} / plan->element_bytes;
    }
    return plan;
}

bool never(const Subgraph& /*subgraph*/) {
    return false;
}

int most_staged_columns(Operation operation, const ModelGraph& model) {
    const bool is_inference = operation == Operation::inference;
    const int input_views = is_inference ? 1 : operation == Operation::training ? 2 : 3;
    return (model.inputs().size() > 1 ? input_views * model.n_inputs : 0) +
           (model.outputs.size() > 1 ? (is_inference ? 1 : 3) * model.n_outputs : 0);
}

/// Keeps every plan's matrices aligned.
constexpr int kAlignedElements = 128;

/// A block takes one instance's rows at a time, which may be few. So it keeps no table in shared memory, and nothing
/// is sorted but by instance.
PlanChoices for_instances(PlanChoices choices, const ModelGraph& model) {
    constexpr std::int64_t kSmallNetwork = 1 << 13;
    choices.gather_in_shared = choices.scatter_in_shared = choices.sort_updates = choices.bin_rows = false;
    choices.longest_segment = 0;
    // Several small blocks hide each other's waits for their next weights.
    if (!choices.warpgroups && n_network_params(model) <= kSmallNetwork) choices.warpgroups = 1;
    return choices;
}

void add_instances(Schedule& schedule, const ModelGraph& model) {
    InstanceSchedule& instances = schedule.instances.emplace(InstanceSchedule{.count = model.n_instances,
                                                                              .column = model.instance_column(),
                                                                              .params = model.instance_params,
                                                                              .table_elements = table_elements(model)});
    if (schedule.plans.front().find<LocalInstancesStage>() != nullptr) return;
    instances.granule = kWarpgroup;
    for (const Plan& plan : schedule.plans)
        instances.granule = std::lcm(instances.granule, static_cast<int>(ScratchLayout(plan).granule()));
    for (Plan& plan : schedule.plans) plan.instance_granule = instances.granule;
    instances.ranks = {schedule.area_columns++, 1};
    instances.order = {schedule.area_columns++, 1};
}

}  // namespace

std::int64_t Schedule::matrix_elements() const {
    return round_up(matrix_offsets.back(), kAlignedElements);
}

Schedule counting_rows(Schedule schedule) {
    for (Plan& plan : schedule.plans) plan.counts_rows = !schedule.instances;
    return schedule;
}

bool Schedule::groups_rows() const {
    return instances && instances->order.width != 0;
}

bool Schedule::copies_columns() const {
    const auto copies = [](const Step& step) { return std::holds_alternative<CopyStep>(step); };
    return most_staged_columns != 0 ||
           std::ranges::any_of(steps, [&](const std::vector<Step>& list) { return std::ranges::any_of(list, copies); });
}

const Plan& Schedule::main_plan() const {
    return *std::ranges::max_element(std::span(plans).first(n_subgraphs), {}, &Plan::matrix_elements);
}

Schedule make_schedule(Operation operation, const ModelGraph& model, const Architecture& target,
                       const PlanChoices& asked) {
    const PlanChoices choices = model.has_instances() ? for_instances(asked, model) : asked;
    Architecture architecture = target;
    if (model.has_instances()) architecture.bulk_copies = false;  // Their barriers are set up once a block.
    if (model.precision == Precision::bf16 && !architecture.bfloat16) {
        fail(ErrorKind::unavailable, R"("precision": "bf16" needs sm_80 (Ampere) or later; {} offers fp16 and fp32)",
             architecture.name());
    }
    const auto plan_of = [&](Operation pass, const Subgraph& subgraph) {
        return make_plan({pass, subgraph, architecture, choices});
    };
    const auto can_fuse = [&](const Subgraph& subgraph) {
        return plan_of(Operation::inference, subgraph) &&
               (operation == Operation::inference || plan_of(operation, subgraph));
    };
    const bool fuses = !choices.mlps_apart && (operation == Operation::inference || operation == Operation::training);
    const std::vector<Subgraph> subgraphs = cut_into_subgraphs(model, fuses ? CanFuse(can_fuse) : never);

    Schedule schedule;
    schedule.operation = operation;
    schedule.n_subgraphs = subgraphs.size();
    for (const Subgraph& subgraph : subgraphs) schedule.plans.push_back(*plan_of(operation, subgraph));
    if (model.has_instances() && operation == Operation::inference && subgraphs.size() == 1) {
        if (auto local = plan_local_instances({operation, subgraphs.front(), architecture, asked}, model.n_instances))
            schedule.plans.front() = std::move(*local);
    }
    if (operation != Operation::embedded) {
        std::map<std::pair<Operation, std::size_t>, std::size_t> numbers;
        const auto number_of = [&](Operation pass, std::size_t subgraph) {
            if (pass == operation) return subgraph;
            const auto [known, is_new] = numbers.try_emplace({pass, subgraph}, schedule.plans.size());
            if (is_new) schedule.plans.push_back(*plan_of(pass, subgraphs[subgraph]));
            return known->second;
        };
        for (const Wanted wanted : {Wanted{false, false}, {true, false}, {false, true}, {true, true}}) {
            StepList list = list_steps(operation, model, subgraphs, wanted, number_of);
            schedule.steps[wanted.index()] = std::move(list.steps);
            schedule.area_columns = std::max(schedule.area_columns, list.area_columns);
        }
        schedule.most_staged_columns = most_staged_columns(operation, model);
    }

    if (model.has_instances()) add_instances(schedule, model);
    schedule.matrix_offsets = {0};
    for (const Plan& plan : schedule.plans) {
        std::int64_t& start = schedule.matrix_offsets.back();
        start = round_up(start, kAlignedElements);
        schedule.matrix_offsets.push_back(start + plan.matrix_elements);
    }
    return schedule;
}

std::string embedding_problem(const ModelGraph& model) {
    constexpr int kWidestLayer = 256;
    constexpr int kWidestEncoding = 512;
    constexpr int kMostUnrolledColumns = 2048;
    constexpr std::size_t kMostSubgraphs = 32;
    if (model.n_outputs == 0) return "it has no outputs";
    const std::vector<Subgraph> subgraphs = cut_into_subgraphs(model, never);
    int columns = 0;
    for (const Subgraph& subgraph : subgraphs) {
        if (const int inputs = std::max(model.n_inputs, subgraph.n_inputs);
            std::max(inputs, subgraph.encoding.width) > kWidestEncoding) {
            return fmt::format("it has {} inputs and {} encoded columns; the limit for each is {}", inputs,
                               subgraph.encoding.width, kWidestEncoding);
        }
        for (const Layer& layer : subgraph.layers) {
            if (layer.outputs > kWidestLayer)
                return fmt::format("a layer is {} wide; the limit is {}", layer.outputs, kWidestLayer);
        }
        columns += unrolled_columns(subgraph.layers);
    }
    if (columns > kMostUnrolledColumns) {
        return fmt::format("its layers, counting a run of equal ones once, are {} wide together; the limit is {}",
                           columns, kMostUnrolledColumns);
    }
    if (subgraphs.size() > kMostSubgraphs)
        return fmt::format("it works out {} values one after another; the limit is {}", subgraphs.size(),
                           kMostSubgraphs);
    return {};
}

}  // namespace kiln::detail
