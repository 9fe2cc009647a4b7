// What an engine reports as JSON.
#include <kiln/kiln.hpp>

#include "api/engine_state.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"
#include "base/os.hpp"
#include "base/report_text.hpp"
#include "compat/tcnn_kernels.hpp"
#include "reference/check_case.hpp"
#include "schedule/workspace.hpp"
#include "stages/unit.hpp"

#include <nlohmann/json.hpp>

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;
using detail::Plan;
using detail::Schedule;
using detail::Spec;

Json names_of(const Spec& spec, const detail::Slices& slices) {
    Json names = Json::array();
    for (const detail::Slice& slice : slices) names.push_back(spec.name_of(slice));
    return names;
}

/// For each column of some values, its place among the model's inputs, or null if a node gives it.
Json input_columns_of(const Spec& spec, const detail::Slices& slices) {
    Json columns = Json::array();
    for (const detail::Slice& slice : slices) {
        for (int i = 0; i < slice.count; ++i)
            columns.push_back(spec.nodes[slice.node].is_input() ? Json(spec.input_column(slice) + i) : Json());
    }
    return columns;
}

Json layout_of(const Spec& spec) {
    Json layout = Json::array();
    for (std::size_t l = 0; l < spec.layers.size(); ++l) layout.push_back({{"name", fmt::format("layer {}", l)}});
    for (std::size_t l = 0; l < spec.layers.size(); ++l) {
        if (spec.layers[l].bias) layout.push_back({{"name", fmt::format("layer {} bias", l)}});
    }
    const std::vector<detail::NamedBlock> blocks = blocks_of(spec);
    for (int number = 0; layout.size() < blocks.size() && blocks[layout.size()].is_fixed; ++number)
        layout.push_back({{"name", fmt::format("projection {}", number)}});
    const auto grids = detail::grids_of(spec);
    for (std::size_t g = 0; g < grids.size(); ++g) {
        const auto& grid = std::get<detail::Grid>(grids[g]->kind);
        const Json of_node = input_columns_of(spec, spec.nodes[blocks[layout.size()].node].inputs);
        Json columns = Json::array();
        for (const int axis : grid.axes) columns.push_back(of_node[grids[g]->first_input + axis]);
        for (std::size_t l = 0; l < grid.levels.size(); ++l) {
            layout.push_back({{"name", fmt::format("grid {} level {}", g, l)},
                              {"scale", grid.levels[l].scale},
                              {"input_columns", columns},
                              {"interpolates", grid.has_edges()}});
        }
    }
    for (std::size_t i = 0; i < blocks.size(); ++i)
        layout[i].update(
            {{"block", blocks[i].name}, {"offset", blocks[i].offset}, {"shape", {blocks[i].rows, blocks[i].cols}}});
    return layout;
}

Json graph_of(const Spec& spec, const Json& config) {
    std::vector<std::int64_t> counts(spec.nodes.size());
    for (const detail::NamedBlock& block : blocks_of(spec)) counts[block.node] += block.size() * spec.n_instances;
    const std::vector<bool> is_needed = spec.needed();
    Json graph = {{"inputs", Json::array()}, {"nodes", Json::array()}, {"outputs", names_of(spec, spec.outputs)}};
    for (std::size_t i = 0; i < spec.nodes.size(); ++i) {
        const detail::Node& node = spec.nodes[i];
        Json entry = {{"name", node.name}, {"n_dims", node.width}, {"needed", bool{is_needed[i]}}};
        if (!node.is_input()) {
            const Json& keys = spec.has_nodes_key ? config.at("nodes").at(graph["nodes"].size()) : config.at(node.name);
            entry.update({{"otype", keys.at("otype")},
                          {"input", names_of(spec, node.inputs)},
                          {"n_params", counts[i]},
                          {"frozen", keys.value("frozen", false)}});
            if (spec.encoding(i) != nullptr) entry["input_columns"] = input_columns_of(spec, node.inputs);
        }
        graph[node.is_input() ? "inputs" : "nodes"].push_back(std::move(entry));
    }
    return graph;
}

std::int64_t flops_per_row(const Spec& spec) {
    std::int64_t flops = 0;
    const std::vector<bool> is_needed = spec.needed();
    for (std::size_t node = 0; node < spec.nodes.size(); ++node) {
        for (const detail::Layer& layer : spec.layers_of(node))
            flops += is_needed[node] ? std::int64_t{2} * layer.inputs * layer.outputs : 0;
    }
    return flops;
}

/// `binaries` has one for each unit.
Json kernel_reports(const Schedule& schedule, std::span<const std::vector<detail::Unit>> units,
                    std::span<const detail::jit::Binary> binaries) {
    Json kernels = Json::array();
    for (std::size_t number = 0; number < schedule.plans.size(); ++number) {
        const Plan& plan = schedule.plans[number];
        const auto same_nodes = [&](const Plan& own) { return own.subgraph.outputs == plan.subgraph.outputs; };
        const std::vector<detail::PlanKernel> distinct = kernels_of(plan).distinct;
        auto kernel = distinct.begin();
        for (const detail::Unit& unit : units[number]) {
            for (const std::string& entry : unit.entries) {
                const detail::Stage& shape = (kernel++)->shape;
                const auto& resources = detail::find_kernel(binaries.front(), entry);
                kernels.push_back({{"name", entry},
                                   {"stage", std::ranges::find_if(schedule.plans, same_nodes) - schedule.plans.begin()},
                                   {"threads", shape.threads},
                                   {"shared_bytes", shape.shared_bytes + resources.static_shared_bytes},
                                   {"registers", resources.registers},
                                   {"stack_bytes", resources.stack_bytes},
                                   {"spill_bytes", resources.spill_bytes}});
            }
            binaries = binaries.subspan(1);
        }
    }
    return kernels;
}

/// That for the largest batches.
Json plan_of(const Spec& spec, std::span<const detail::BatchSchedule> by_batch) {
    const Schedule& schedule = by_batch.back().schedule;
    Json tuning = Json::array();
    std::size_t workspace_bytes = 0;
    for (const detail::BatchSchedule& range : by_batch) {
        if (by_batch.size() > 1 || !range.candidate.empty())
            tuning.push_back({{"from_rows", range.from_rows}, {"choices", range.candidate}});
        workspace_bytes = std::max(workspace_bytes, detail::WorkspaceLayout(range.schedule).bytes_for());
    }
    Json stages = Json::array();
    for (const Plan& plan : std::span(schedule.plans).first(schedule.n_subgraphs)) {
        Json nodes = Json::array();
        for (const std::size_t node : plan.subgraph.nodes) nodes.push_back(spec.nodes[node].name);
        stages.push_back({{"kind", name_of(plan.kind)}, {"nodes", nodes}});
    }
    const Plan& plan = schedule.main_plan();
    return {{"kind", name_of(plan.kind)},
            {"instruction", name_of(plan.instruction)},
            {"precision", name_of(spec.precision)},
            {"accumulator", plan.half_sums ? "fp16" : "fp32"},
            {"workspace_bytes", workspace_bytes},
            {"stages", stages},
            {"tuning", tuning}};
}

Json gpu_report(const detail::EngineState& engine, std::optional<int>& driver_version) {
    try {
        const detail::cuda::Properties* gpu = engine.backend().gpu();
        if (gpu == nullptr) return {{"problem", "none was looked for, because the device is cpu"}};
        driver_version = gpu->driver_version;
        return {{"name", gpu->name},
                {"arch", engine.architecture({}).name()},
                {"sm_count", gpu->sm_count},
                {"memory_bytes", gpu->memory_bytes},
                {"driver_version", fmt::format("{}.{}", gpu->driver_version / 1000, gpu->driver_version % 1000 / 10)}};
    } catch (const Error& error) {
        return {{"problem", error.what()}};
    }
}

}  // namespace

std::string Engine::inspect(const Config& config, const TargetOptions& target) const {
    const Spec& spec = *detail::Access::state(config);
    Json report = {{"config", Json::parse(config.json())}, {"n_input_dims", spec.n_inputs},
                   {"n_output_dims", spec.n_outputs},      {"n_params", spec.n_params},
                   {"n_instances", spec.n_instances},      {"layout", layout_of(spec)},
                   {"flops_per_row", flops_per_row(spec)}, {"tolerance", detail::reference::output_tolerance(spec)}};
    report["graph"] = graph_of(spec, report["config"]);
    if (std::string problem = new_model_problem(spec); !problem.empty())
        report["new_model_problem"] = std::move(problem);
    if (std::string problem = detail::io::foreign_weights_problem(config); !problem.empty())
        report["foreign_weights_problem"] = std::move(problem);
    if (state_->is_cpu() && target.arch.empty()) return detail::report_text(report);

    for (const detail::Operation operation : detail::operations_of(target.passes)) {
        TargetOptions as_run = target;
        const auto advice = state_->name_stand_in(as_run, [&](const detail::Architecture& architecture) {
            return state_->units().code(state_->units().schedule(operation, spec, architecture));
        });
        const std::vector<detail::BatchSchedule> by_batch = state_->schedules(operation, spec, as_run);
        const Schedule& schedule = by_batch.back().schedule;
        const std::vector<std::vector<detail::Unit>> units = state_->units().stages(schedule);
        std::vector<detail::jit::Request> requests;
        for (const std::vector<detail::Unit>& of_plan : units) {
            for (const detail::Unit& unit : of_plan) requests.emplace_back(unit.request).advice = advice;
        }
        requests.push_back(state_->units().housekeeping(spec, state_->architecture(as_run)).request);
        const std::vector<detail::jit::Binary> binaries = state_->build(requests, as_run, false);
        report["arch"] = binaries.front().arch;
        const std::string prefix = schedule.is_training() ? fmt::format("{}_", name_of(schedule.operation)) : "";
        report[prefix + "plan"] = plan_of(spec, by_batch);
        report[prefix + "kernels"] = kernel_reports(schedule, units, binaries);
        report["compiler"] = binaries.front().compiler;
    }
    return detail::report_text(report);
}

std::string Engine::inspect(std::string_view source, std::string_view entry, const CompileOptions& options,
                            const TargetOptions& target) const {
    const auto code_for = [&](const detail::Architecture& architecture) {
        return detail::Code{{state_->units().request(source, options, architecture)}};
    };
    TargetOptions as_run = target;
    const auto advice = state_->name_stand_in(as_run, code_for);
    detail::jit::Request request = state_->units().request(source, options, state_->architecture(as_run));
    request.advice = advice;
    const detail::jit::Binary binary = state_->build({&request, 1}, as_run, false).front();
    const detail::jit::KernelResources& resources = detail::find_kernel(binary, entry);
    return detail::report_text(Json{{"name", entry},
                                    {"arch", binary.arch},
                                    {"compiler", binary.compiler},
                                    {"shared_bytes", resources.static_shared_bytes},
                                    {"registers", resources.registers},
                                    {"stack_bytes", resources.stack_bytes},
                                    {"spill_bytes", resources.spill_bytes}});
}

std::string Engine::diagnose() const {
    std::optional<int> driver_version;
    Json report = {{"version", version()}, {"gpu", gpu_report(*state_, driver_version)}};
    const detail::jit::CompilerStatus status = state_->compiler().status(driver_version);
    report["nvrtc"] = status.nvrtc_problem.empty()
                          ? Json{{"path", detail::os::text_of(status.nvrtc)}, {"version", status.nvrtc_version}}
                          : Json{{"problem", status.nvrtc_problem}};
    report["cache"] = {{"path", detail::os::text_of(status.cache_dir)}};
    if (!status.cache_problem.empty()) report["cache"]["problem"] = status.cache_problem;
    return detail::report_text(report);
}

}  // namespace kiln
