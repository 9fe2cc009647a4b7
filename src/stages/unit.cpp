#include "stages/unit.hpp"

#include "stages/encoding_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace kiln::detail {
namespace {

std::string kernel(std::string_view name, std::string_view bounds, std::string_view arguments, std::string_view body) {
    return fmt::format("\nextern \"C\" __global__ void {}{}(const __grid_constant__ {} args) {{\n{}}}\n", bounds, name,
                       arguments, body);
}

std::string after_previous_launch(std::string_view body) {
    return fmt::format("    if (!ptx::await_previous_launch()) return;\n{}", body);
}

}  // namespace

std::string housekeeping_source() {
    return "#include \"fill.cuh\"\n#include \"pack.cuh\"\n\nusing namespace kiln::device;\n" +
           kernel(kPackKernel, "", "PackArgs", "    run_pack(args);\n") +
           kernel(kClearKernel, "", "ClearArgs", after_previous_launch("    run_clear(args);\n")) +
           kernel(kRandomizeKernel, "", "RandomizeArgs", after_previous_launch("    run_randomize(args);\n"));
}

std::string copy_source() {
    return "#include \"copy.cuh\"\n#include \"ptx/launch.cuh\"\n\nusing namespace kiln::device;\n" +
           kernel(kCopyKernel, "", "CopyArgs", after_previous_launch("    run_copy(args);\n"));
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
    includes.insert("ptx/launch.cuh");
    if (plan.is_second_order()) includes.insert("training/second_order.cuh");
    std::string definitions;
    for (const auto& [entry, source, shape] : kernels) {
        includes.insert(source.includes.begin(), source.includes.end());
        const int blocks = std::min(shape.blocks, plan.architecture.threads_per_sm / shape.threads);
        const std::string bounds = fmt::format("__launch_bounds__({}, {}) ", shape.threads, blocks);
        const std::string_view usual = plan.is_training() ? "TrainArgs" : "InferArgs";
        definitions += source.declarations +
                       kernel(entry, bounds, source.arguments.empty() ? usual : source.arguments,
                              source.awaits_previous_launch ? source.body : after_previous_launch(source.body));
    }

    return fmt::format(
        R"(// {inputs} inputs -> {features} features -> {layers} layers -> {outputs} outputs: {pass}, {plan}, for {target}.
// Compiled with -D{defines}
#include "{includes}"

using namespace kiln::device;

{encoding}{kernels})",
        fmt::arg("inputs", subgraph.n_inputs), fmt::arg("features", subgraph.encoding.width),
        fmt::arg("layers", subgraph.layers.size()), fmt::arg("outputs", subgraph.n_outputs),
        fmt::arg("pass", name_of(plan.operation)), fmt::arg("plan", name_of(plan.kind)),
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
