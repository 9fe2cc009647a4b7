#include "stages/unit.hpp"

#include "stages/encoding_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace kiln::detail {
namespace {

std::string kernel_with(std::string_view name, std::string_view bounds, std::string_view parameters,
                        std::string_view body) {
    return fmt::format("\nextern \"C\" __global__ void {}{}({}) {{\n{}}}\n", bounds, name, parameters, body);
}

std::string kernel(std::string_view name, std::string_view bounds, std::string_view arguments, std::string_view body) {
    return kernel_with(name, bounds, fmt::format("const __grid_constant__ {} args", arguments), body);
}

std::string after_previous_launch(std::string_view body) {
    return fmt::format("    if (!ptx::await_previous_launch()) return;\n{}", body);
}

/// If the device decides on the rows, the stage's body sees arguments that are worked out from the given ones.
std::string plan_kernel(const Plan& plan, const PlanKernel& own) {
    const auto& [entry, source, shape] = own;
    const int blocks = std::min(shape.blocks, plan.architecture.threads_per_sm / shape.threads);
    const std::string bounds = fmt::format("__launch_bounds__({}, {}) ", shape.threads, blocks);
    const std::string_view usual = plan.is_training() ? "TrainArgs" : "InferArgs";
    const std::string_view type = source.arguments.empty() ? usual : source.arguments;
    const std::string given = fmt::format("const __grid_constant__ {} given", type);
    const std::string with_instances = given + ", const __grid_constant__ InstanceArgs instances";
    if (source.finds_instances) return kernel_with(entry, bounds, with_instances, after_previous_launch(source.body));
    if (plan.subgraph.has_instances) {
        return kernel_with(entry, bounds, with_instances,
                           after_previous_launch(fmt::format(
                               "    const auto work = [&](const {0}& args) {{\n{1}    }};\n"
                               "    for_each_instance<{2}, {3}>(with_counted_rows(given), instances, blockIdx.{4}, "
                               "gridDim.{4}, work);\n",
                               usual, source.body, plan.subgraph.n_inputs, plan.subgraph.n_outputs, source.row_axis)));
    }
    if (plan.counts_rows) {
        return kernel_with(
            entry, bounds, given,
            after_previous_launch("    const auto args = with_counted_rows(given);\n    if (args.rows == 0) return;\n" +
                                  source.body));
    }
    return kernel(entry, bounds, type,
                  source.awaits_previous_launch ? source.body : after_previous_launch(source.body));
}

/// Those that a plan needs whatever its stage.
std::set<std::string> common_includes(const Plan& plan) {
    const Subgraph& subgraph = plan.subgraph;
    std::set<std::string> includes = {"ptx/launch.cuh"};
    if (plan.is_second_order()) includes.insert("training/second_order.cuh");
    if (plan.counts_rows) includes.insert("counted.cuh");
    if (subgraph.has_instances) includes.insert("instances/walk.cuh");
    const auto is_formula = [](const Wiring::Node& node) { return node.formula != nullptr; };
    const bool wires_formulas = subgraph.wiring && std::ranges::any_of(subgraph.wiring->nodes, is_formula);
    if (wires_formulas) includes.insert("formula_tiles.cuh");
    if (plan.operation == Operation::training && (wires_formulas || subgraph.loss.formula))
        includes.insert("training/formula_gradients.cuh");
    return includes;
}

}  // namespace

std::string housekeeping_source() {
    return "#include \"empty_queue.cuh\"\n#include \"fill.cuh\"\n#include \"pack.cuh\"\n\nusing namespace "
           "kiln::device;\n" +
           kernel(kPackKernel, "", "PackArgs", "    run_pack(args);\n") +
           kernel(kClearKernel, "", "ClearArgs", after_previous_launch("    run_clear(args);\n")) +
           kernel(kRandomizeKernel, "", "RandomizeArgs", after_previous_launch("    run_randomize(args);\n")) +
           kernel(kEmptyQueueKernel, "", "EmptyQueueArgs", after_previous_launch("    run_empty_queue(args);\n"));
}

std::string lent_adam_source() {
    return "#include \"optimizers/lent_adam.cuh\"\n#include \"ptx/launch.cuh\"\n\nusing namespace kiln::device;\n" +
           kernel(kLentAdamKernel, "__launch_bounds__(kLentThreads, 4) ", "LentAdamArgs",
                  after_previous_launch("    run_lent_adam(args);\n"));
}

std::string copy_source() {
    return "#include \"copy.cuh\"\n#include \"ptx/launch.cuh\"\n\nusing namespace kiln::device;\n" +
           kernel(kCopyKernel, "", "CopyArgs", after_previous_launch("    run_copy(args);\n"));
}

std::string grouping_source() {
    const std::string bounds = "__launch_bounds__(kGroupThreads) ";
    return "#include \"instances/group.cuh\"\n#include \"ptx/launch.cuh\"\n\nusing namespace kiln::device;\n" +
           kernel(kCountRowsKernel, bounds, "GroupArgs", after_previous_launch("    Grouping::count(args);\n")) +
           kernel(kListRowsKernel, bounds, "GroupArgs", after_previous_launch("    Grouping::list(args);\n"));
}

PlanKernels kernels_of(const Plan& plan) {
    PlanKernels kernels;
    for (const AnyStage& stage : plan.stages) {
        StageSource source = std::visit([&](const auto& kind) { return kind.source(plan); }, stage);
        const auto known = std::ranges::find(kernels.distinct, source, &PlanKernel::source);
        kernels.of_stages.push_back(static_cast<std::size_t>(known - kernels.distinct.begin()));
        if (known != kernels.distinct.end()) continue;
        const auto namesakes =
            std::ranges::count(kernels.distinct, source.name, [](const PlanKernel& one) { return one.source.name; });
        std::string entry = namesakes == 0 ? source.name : fmt::format("{}_{}", source.name, namesakes + 1);
        kernels.distinct.push_back({std::move(entry), std::move(source), shape_of(stage)});
    }
    return kernels;
}

std::string generate_source(const Plan& plan, std::span<const PlanKernel> kernels) {
    const Subgraph& subgraph = plan.subgraph;
    auto [includes, encoding] = encoding_source(plan);
    includes.merge(common_includes(plan));
    std::string definitions;
    for (const PlanKernel& own : kernels) {
        includes.insert(own.source.includes.begin(), own.source.includes.end());
        definitions += own.source.declarations + plan_kernel(plan, own);
    }
    return fmt::format(
        R"(// {inputs} inputs -> {features} features -> {layers} layers -> {outputs} outputs: {pass}, {plan}, for {target}.
// Compiled with -D{defines}
{mode}#include "{includes}"

using namespace kiln::device;

{encoding}{kernels})",
        fmt::arg("inputs", subgraph.n_inputs), fmt::arg("features", subgraph.encoding.width),
        fmt::arg("layers", subgraph.layers.size()), fmt::arg("outputs", subgraph.n_outputs),
        fmt::arg("pass", name_of(plan.operation)), fmt::arg("plan", name_of(plan.kind)),
        fmt::arg("mode", subgraph.has_instances ? "#define KILN_BY_INSTANCE\n" : ""),
        fmt::arg("target", plan.architecture.target()),
        fmt::arg("defines", fmt::format("{}", fmt::join(unit_defines(subgraph.precision, plan.architecture), " -D"))),
        fmt::arg("includes", fmt::format("{}", fmt::join(includes, "\"\n#include \""))), fmt::arg("encoding", encoding),
        fmt::arg("kernels", definitions));
}

std::vector<std::string> unit_defines(Precision precision, const Architecture& architecture) {
    return {fmt::format("TCNN_HALF_PRECISION={}", precision == Precision::fp16 ? 1 : 0),
            fmt::format("KILN_BFLOAT16={}", precision == Precision::bf16 ? 1 : 0),
            fmt::format("TCNN_MIN_GPU_ARCH={}", architecture.compute_capability)};
}

}  // namespace kiln::detail
