#include "codegen/unit.hpp"

#include "codegen/encoding_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace kiln::detail {
namespace {

constexpr std::string_view kActivations[] = {"none", "relu",        "leaky_relu", "sigmoid",  "silu",
                                             "tanh", "exponential", "sine",       "softplus", "squareplus"};

constexpr std::string_view kIncludes = R"(#include "encode.cuh"
#include "encodings/composite.cuh"
#include "encodings/elementwise.cuh"
#include "encodings/grid.cuh"
#include "encodings/harmonics.cuh"
#include "pack.cuh"
)";

std::string network_includes(const Plan& plan) {
    constexpr std::string_view kProducts[] = {"", "mma_sync", "wgmma", "fma"};
    if (plan.kind == PlanKind::encoding) return "";
    return fmt::format("{}#include \"{}.cuh\"\n#include \"products/{}.cuh\"\n",
                       plan.architecture.bulk_copies ? "#include \"bulk_weights.cuh\"\n" : "",
                       plan.kind == PlanKind::layered ? "layered" : "fused",
                       kProducts[static_cast<int>(plan.instruction)]);
}

std::string product_type(const Plan& plan) {
    if (plan.instruction == Instruction::fma) return "Fma";
    return fmt::format("{}<{}>", plan.instruction == Instruction::wgmma ? "Wgmma" : "MmaSync",
                       plan.half_sums ? "HalfPair" : "FloatPair");
}

std::string dense_type(const Spec& spec, const Plan& plan, std::size_t layer) {
    const MatrixPlan& matrix = plan.matrices[layer];
    return fmt::format("Dense<{}, {}, Activation::{}{}>", matrix.inputs, matrix.band_outputs,
                       kActivations[static_cast<int>(spec.layers[layer].activation)],
                       matrix.slab_depth == matrix.inputs ? "" : fmt::format(", {}", matrix.slab_depth));
}

std::string network_type(const Spec& spec, const Plan& plan) {
    const std::size_t last = spec.layers.size() - 1;
    std::vector<std::string> runs;
    for (std::size_t layer = 0; layer <= last;) {
        const std::string type = dense_type(spec, plan, layer);
        std::size_t count = 1;
        while (layer + count < last && dense_type(spec, plan, layer + count) == type) ++count;
        runs.push_back(count == 1 ? type : fmt::format("Repeat<{}, {}>", count, type));
        layer += count;
    }
    return fmt::format("Mlp<{}>", fmt::join(runs, ",\n                        "));
}

std::string weights_type(const Plan& plan, const Stage& stage) {
    const std::string sizes = fmt::format("{}, {}", stage.threads, stage.weight_bytes);
    if (stage.slabs == 0) return fmt::format("ResidentWeights<{}, {}>", product_type(plan), sizes);
    if (plan.architecture.bulk_copies) return fmt::format("BulkStreamedWeights<{}, {}>", sizes, stage.slabs);
    return fmt::format("StreamedWeights<{}, {}, {}>", product_type(plan), sizes, stage.slabs);
}

std::string stage_body(const Spec& spec, const Plan& plan, const Stage& stage) {
    const std::string destination = stage.scratch_columns == 0 ? fmt::format("Output<{}>", spec.n_outputs)
                                                               : fmt::format("Scratch<{}>", stage.scratch_columns);
    if (stage.kind == StageKind::encode) {
        return fmt::format("    run_encode<{}, {}, Encoding, {}>(args);\n", stage.threads, plan.unrolled_encoding,
                           destination);
    }
    const std::string weights = fmt::format("    using Weights = {};\n", weights_type(plan, stage));
    if (stage.kind == StageKind::layer) {
        const auto layer = static_cast<std::size_t>(stage.first_layer);
        return fmt::format("{}    using Band = {};\n    run_layer<{}, {}, {}, Weights, Band, {}>(args);\n", weights,
                           dense_type(spec, plan, layer), stage.threads, plan.matrices[layer].bands, product_type(plan),
                           destination);
    }
    const std::string source = plan.stages.size() == 1 ? fmt::format("EncodedRows<Encoding, {}>", spec.n_inputs)
                                                       : fmt::format("ScratchRows<{}>", spec.encoding.width);
    return fmt::format("{}    using Network = {};\n    run_fused<{}, {}, {}, Weights, {}, Network, {}>(args);\n",
                       weights, network_type(spec, plan), stage.threads, stage.tiles, product_type(plan), source,
                       destination);
}

std::string kernel(std::string_view name, std::string_view bounds, std::string_view arguments, std::string_view body) {
    return fmt::format("\nextern \"C\" __global__ void {}{}(const __grid_constant__ {} args) {{\n{}}}\n", bounds, name,
                       arguments, body);
}

}  // namespace

std::string generate_source(const Spec& spec, const Plan& plan) {
    std::string source = fmt::format("// {} inputs -> {} features -> {} layers -> {} outputs: the {} plan for {}.\n",
                                     spec.n_inputs, spec.encoding.width, spec.layers.size(), spec.n_outputs,
                                     name_of(plan.kind), plan.architecture.target());
    source += fmt::format("// Compiled with -D{}\n", fmt::join(unit_defines(spec.precision, plan.architecture), " -D"));
    source += fmt::format("{}{}\nusing namespace kiln::device;\n\n{}", kIncludes, network_includes(plan),
                          encoding_source(spec.encoding, plan));
    std::set<std::string_view> written;
    for (const Stage& stage : plan.stages) {
        if (!written.insert(stage.kernel).second) continue;
        source += kernel(stage.kernel, fmt::format("__launch_bounds__({}, 1) ", stage.threads), "InferArgs",
                         stage_body(spec, plan, stage));
    }
    return source + kernel(kPackKernel, "", "PackArgs", "    run_pack(args);\n");
}

std::vector<std::string> unit_defines(Precision precision, const Architecture& architecture) {
    return {fmt::format("TCNN_HALF_PRECISION={}", precision == Precision::fp16 ? 1 : 0),
            fmt::format("TCNN_MIN_GPU_ARCH={}", architecture.compute_capability)};
}

}  // namespace kiln::detail
