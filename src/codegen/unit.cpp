#include "codegen/unit.hpp"

#include "codegen/encoding_source.hpp"
#include "codegen/stage_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

namespace kiln::detail {
namespace {

std::string kernel(std::string_view name, std::string_view bounds, std::string_view arguments, std::string_view body) {
    return fmt::format("\nextern \"C\" __global__ void {}{}(const __grid_constant__ {} args) {{\n{}}}\n", bounds, name,
                       arguments, body);
}

std::string after_previous_launch(std::string_view body) {
    return fmt::format("    if (!ptx::await_previous_launch()) return;\n{}", body);
}

std::string_view arguments_of(const Plan& plan, const Stage& stage) {
    if (stage.kind == StageKind::segments) return "SegmentArgs";
    return plan.is_training() ? "TrainArgs" : "InferArgs";
}

}  // namespace

std::string housekeeping_source() {
    return "#include \"fill.cuh\"\n#include \"pack.cuh\"\n\nusing namespace kiln::device;\n" +
           kernel(kPackKernel, "", "PackArgs", "    run_pack(args);\n") +
           kernel(kClearKernel, "", "ClearArgs", after_previous_launch("    run_clear(args);\n")) +
           kernel(kRandomizeKernel, "", "RandomizeArgs", after_previous_launch("    run_randomize(args);\n"));
}

std::string generate_source(const Spec& spec, const Plan& plan, std::span<const Stage* const> stages) {
    std::set<std::string> includes(kEncodingHeaders.begin(), kEncodingHeaders.end());
    includes.insert("ptx/launch.cuh");
    std::string kernels;
    for (const Stage* one : stages) {
        const Stage& stage = *one;
        const StageSource source = stage_source(spec, plan, stage);
        includes.insert(source.includes.begin(), source.includes.end());
        const std::string bounds = fmt::format("__launch_bounds__({}, {}) ", stage.threads, stage.blocks);
        kernels += source.declarations +
                   kernel(stage.kernel, bounds, arguments_of(plan, stage), after_previous_launch(source.body));
    }

    return fmt::format(
        R"(// {inputs} inputs -> {features} features -> {layers} layers -> {outputs} outputs: {pass}, {plan}, for {target}.
// Compiled with -D{defines}
#include "{includes}"

using namespace kiln::device;

{encoding}{kernels})",
        fmt::arg("inputs", spec.n_inputs), fmt::arg("features", spec.encoding.width),
        fmt::arg("layers", spec.layers.size()), fmt::arg("outputs", spec.n_outputs),
        fmt::arg("pass", name_of(plan.operation)), fmt::arg("plan", name_of(plan.kind)),
        fmt::arg("target", plan.architecture.target()),
        fmt::arg("defines", fmt::format("{}", fmt::join(unit_defines(spec.precision, plan.architecture), " -D"))),
        fmt::arg("includes", fmt::format("{}", fmt::join(includes, "\"\n#include \""))),
        fmt::arg("encoding", encoding_source(spec, plan)), fmt::arg("kernels", kernels));
}

std::vector<std::string> unit_defines(Precision precision, const Architecture& architecture) {
    return {fmt::format("TCNN_HALF_PRECISION={}", precision == Precision::fp16 ? 1 : 0),
            fmt::format("KILN_BFLOAT16={}", precision == Precision::bf16 ? 1 : 0),
            fmt::format("TCNN_MIN_GPU_ARCH={}", architecture.compute_capability)};
}

}  // namespace kiln::detail
