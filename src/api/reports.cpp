// What an engine reports as JSON.
#include <kiln/kiln.hpp>

#include "api/engine_state.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"
#include "base/report_text.hpp"
#include "compat/tcnn_kernels.hpp"
#include "plan/scratch.hpp"
#include "reference/check_case.hpp"

#include <nlohmann/json.hpp>

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;
using detail::Plan;
using detail::Spec;

Json layout_of(const Spec& spec) {
    Json layout = Json::array();
    for (const detail::Layer& layer : spec.layers) {
        layout.push_back({{"name", fmt::format("layer {}", layout.size())},
                          {"offset", layer.param_offset},
                          {"shape", {layer.stored_outputs, layer.inputs}}});
    }
    for (std::size_t l = 0; l < spec.layers.size() && spec.layers[l].bias; ++l) {
        layout.push_back({{"name", fmt::format("layer {} bias", l)},
                          {"offset", spec.layers[l].bias_offset},
                          {"shape", {1, spec.layers[l].stored_outputs}}});
    }
    const auto grids = detail::grids_of(spec.encoding);
    for (std::size_t g = 0; g < grids.size(); ++g) {
        const auto& grid = std::get<detail::Grid>(grids[g]->kind);
        for (std::size_t l = 0; l < grid.levels.size(); ++l) {
            layout.push_back({{"name", fmt::format("grid {} level {}", g, l)},
                              {"offset", grid.param_offset + grid.levels[l].first_entry * grid.n_features},
                              {"shape", {grid.levels[l].size, grid.n_features}}});
        }
    }
    return layout;
}

std::int64_t flops_per_row(const Spec& spec) {
    std::int64_t flops = 0;
    for (const detail::Layer& layer : spec.layers) flops += std::int64_t{2} * layer.inputs * layer.outputs;
    return flops;
}

Json kernels_of(const Plan& plan, std::span<const detail::jit::Binary> binaries) {
    detail::jit::Binary all;
    for (const auto& binary : binaries)
        all.kernels.insert(all.kernels.end(), binary.kernels.begin(), binary.kernels.end());
    Json kernels = Json::array();
    for (const detail::Stage* one : plan.distinct_stages()) {
        const detail::Stage& stage = *one;
        const auto& resources = detail::find_kernel(all, stage.kernel);
        kernels.push_back({{"name", stage.kernel},
                           {"threads", stage.threads},
                           {"shared_bytes", stage.shared_bytes + resources.static_shared_bytes},
                           {"registers", resources.registers},
                           {"stack_bytes", resources.stack_bytes},
                           {"spill_bytes", resources.spill_bytes}});
    }
    return kernels;
}

Json plan_of(const Spec& spec, const Plan& plan) {
    return {{"kind", name_of(plan.kind)},
            {"instruction", name_of(plan.instruction)},
            {"precision", name_of(spec.precision)},
            {"accumulator", plan.half_sums ? "fp16" : "fp32"},
            {"workspace_bytes", detail::ScratchLayout(plan).preferred_bytes()}};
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
    Json report = {{"config", Json::parse(config.json())},
                   {"n_input_dims", spec.n_inputs},
                   {"n_output_dims", spec.n_outputs},
                   {"n_params", spec.n_params},
                   {"layout", layout_of(spec)},
                   {"flops_per_row", flops_per_row(spec)},
                   {"tolerance", detail::reference::output_tolerance(spec)}};
    if (std::string problem = new_model_problem(spec); !problem.empty())
        report["new_model_problem"] = std::move(problem);
    if (std::string problem = detail::io::foreign_weights_problem(config); !problem.empty())
        report["foreign_weights_problem"] = std::move(problem);
    if (state_->is_cpu() && target.arch.empty()) return detail::report_text(report);

    for (const Plan& plan : state_->plans(spec, target)) {
        std::vector<detail::jit::Request> requests;
        for (detail::Unit& unit : state_->units().stages(spec, plan)) requests.push_back(std::move(unit.request));
        requests.push_back(state_->units().housekeeping(spec, plan.architecture).request);
        const std::vector<detail::jit::Binary> binaries = state_->build(requests, target, false);
        report["arch"] = binaries.front().arch;
        const std::string prefix = plan.is_training() ? fmt::format("{}_", name_of(plan.operation)) : "";
        report[prefix + "plan"] = plan_of(spec, plan);
        report[prefix + "kernels"] = kernels_of(plan, binaries);
        report["compiler"] = binaries.front().compiler;
    }
    return detail::report_text(report);
}

std::string Engine::diagnose() const {
    std::optional<int> driver_version;
    Json report = {{"version", version()}, {"gpu", gpu_report(*state_, driver_version)}};
    const detail::jit::CompilerStatus status = state_->compiler().status(driver_version);
    report["nvrtc"] = status.nvrtc_problem.empty()
                          ? Json{{"path", status.nvrtc.string()}, {"version", status.nvrtc_version}}
                          : Json{{"problem", status.nvrtc_problem}};
    report["cache"] = {{"path", status.cache_dir.string()}};
    if (!status.cache_problem.empty()) report["cache"]["problem"] = status.cache_problem;
    return detail::report_text(report);
}

}  // namespace kiln
