#include "codegen/embedded_source.hpp"

#include "base/digest.hpp"
#include "codegen/encoding_source.hpp"
#include "codegen/network_source.hpp"
#include "codegen/unit.hpp"

#include <fmt/format.h>

namespace kiln::detail {
namespace {

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (std::size_t place = text.find(from); place != std::string_view::npos; place = text.find(from)) {
        result.append(text.substr(0, place)).append(to);
        text.remove_prefix(place + from.size());
    }
    return result.append(text);
}

/// Does what `-D` would.
std::string redefined(std::span<const std::string> defines) {
    std::string source;
    for (const std::string_view define : defines) {
        const std::size_t equals = define.find('=');
        source +=
            fmt::format("#undef {}\n#define {} {}\n", define.substr(0, define.find_first_of("=(")),
                        define.substr(0, equals), equals == std::string_view::npos ? "1" : define.substr(equals + 1));
    }
    return source;
}

std::string model_members(const Spec& spec, const Plan& plan) {
    std::string members =
        fmt::format("    static constexpr bool kUnrolled = {};\n    static constexpr int kTiles = {};\n",
                    plan.unrolled_encoding, plan.stages.empty() ? 0 : plan.stages.front().tiles);
    if (spec.layers.empty()) return members;
    const NetworkWriter network(spec, plan);
    return members + fmt::format(
                         "    static constexpr int kLayers = {};\n    static constexpr i64 kGainOffset = {};\n"
                         "    static constexpr int kSlopeSlots = {};\n    using Mma = {};\n    using Weights = {};\n"
                         "    using OutputActivation = {};\n    using Network = {};\n    using RoundTrip = {};\n",
                         spec.layers.size(), plan.gain_offset.value_or(0), plan.tile_slots, network.mma(),
                         network.with_biases("GlobalWeights", plan.matrices.front()), network.output_activation(),
                         network.mlp(), network.chain());
}

/// The second function is a template only so that it costs nothing unless it is called.
constexpr std::string_view kModelSource = R"(
namespace kiln::{precision}::model{number} {{

{encoding}
struct Model {{
    static constexpr u64 kLayout = {layout:#x}ULL;
    using Encoding = model{number}::Encoding;
{members}}};

}}

__device__ __forceinline__ kiln::vec<{outputs}> {name}(kiln::Params params, kiln::vec<{inputs}> input, bool active = true) {{
    kiln::vec<{outputs}> output;
    kiln::{precision}::evaluate<kiln::{precision}::model{number}::Model>(params, input.values, output.values, active);
    return output;
}}

template <class Model = kiln::{precision}::model{number}::Model>
__device__ __forceinline__ kiln::vec<{outputs}> {name}_with_gradient(kiln::Params params, kiln::vec<{inputs}> input,
        kiln::vec<{outputs}> output_gradient, kiln::vec<{inputs}>& input_gradient, bool active = true) {{
    kiln::vec<{outputs}> output;
    kiln::{precision}::evaluate_with_gradient<Model>(params, input.values, output.values, output_gradient.values,
        input_gradient.values, active);
    return output;
}}
)";

std::string model_source(const EmbeddedModel& model, std::size_t number) {
    const Spec& spec = model.spec;
    std::string source = redefined(unit_defines(spec.precision, model.plan.architecture));
    std::vector<std::string> includes(kEncodingHeaders.begin(), kEncodingHeaders.end());
    includes.emplace_back("embedded/gradient.cuh");
    includes.push_back(NetworkWriter(spec, model.plan).mma_header());
    for (const std::string& header : includes)
        source += fmt::format("#include \"{}\"\n", embedded_header_name(spec.precision, header));
    return source + fmt::format(kModelSource, fmt::arg("precision", name_of(spec.precision)),
                                fmt::arg("number", number), fmt::arg("encoding", encoding_source(spec, model.plan)),
                                fmt::arg("layout", embedded_layout(spec, model.plan)),
                                fmt::arg("members", model_members(spec, model.plan)), fmt::arg("name", model.name),
                                fmt::arg("inputs", spec.n_inputs), fmt::arg("outputs", spec.n_outputs));
}

}  // namespace

std::string embedded_source(std::span<const EmbeddedModel> models, std::span<const std::string> defines) {
    std::string source = fmt::format("#define KILN_IN_USER_KERNEL\n#include \"{}\"\n",
                                     embedded_header_name(models.front().spec.precision, "embedded/types.cuh"));
    for (std::size_t number = 0; number < models.size(); ++number) source += model_source(models[number], number);
    return source + redefined(defines);
}

std::uint64_t embedded_layout(const Spec& spec, const Plan& plan) {
    const std::string text =
        fmt::format("{}{}{}", name_of(spec.precision), encoding_source(spec, plan), model_members(spec, plan));
    return std::stoull(digest(text).substr(0, 16), nullptr, 16);
}

std::string embedded_header_name(Precision precision, std::string_view name) {
    return fmt::format("kiln/{}/{}", name_of(precision), name);
}

std::string embedded_header_text(Precision precision, std::string_view text) {
    // Some compilers take two files with equal contents for one.
    const std::string moved = fmt::format("// {}\n", name_of(precision)) +
                              replaced(text, "#include \"", "#include \"" + embedded_header_name(precision, ""));
    return replaced(moved, "kiln::device", fmt::format("kiln::{}", name_of(precision)));
}

}  // namespace kiln::detail
