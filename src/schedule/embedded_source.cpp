#include "schedule/embedded_source.hpp"

#include "base/digest.hpp"
#include "base/replaced.hpp"
#include "stages/network_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace kiln::detail {
namespace {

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

/// Declares `Parts`. A lane holds one row of values: the inputs, and then what each part gives.
EncodingSource parts_source(const ModelGraph& graph, const Schedule& schedule) {
    EncodingSource source{{"embedded/gradient.cuh", "embedded/queue.cuh", "embedded/types.cuh"}, {}};
    std::vector<int> columns(graph.nodes.size());
    for (const Slice& input : graph.inputs()) columns[input.node] = graph.input_column(input);
    int next_column = graph.n_inputs;
    std::string names;
    for (std::size_t number = 0; number < schedule.plans.size(); ++number) {
        const Plan& plan = schedule.plans[number];
        const EncodingSource encoding = encoding_source(plan);
        source.includes.insert(encoding.includes.begin(), encoding.includes.end());
        source.includes.insert(NetworkWriter(plan).mma_header());
        std::vector<std::string> inputs;
        for (const Slice& slice : plan.subgraph.inputs)
            inputs.push_back(fmt::format("Piece{{0, {}, {}}}", columns[slice.node] + slice.first, slice.count));
        source.text += fmt::format("namespace part{} {{\n\n{}\n{}\n}}\n\n", number, encoding.text,
                                   warp_part_source(plan, fmt::format("{}", fmt::join(inputs, ", ")), next_column,
                                                    schedule.matrix_offsets[number]));
        for (const Slice& output : plan.subgraph.outputs)
            columns[output.node] = std::exchange(next_column, next_column + output.count);
        names += fmt::format("{}part{}::Part", number == 0 ? "" : ", ", number);
    }
    source.text += fmt::format("using Parts = EmbeddedParts<{}>;\n", names);
    return source;
}

constexpr std::string_view kModelSource = R"(
namespace kiln::device::model_{name} {{

using Stored = {element};

{parts}
struct Model {{
    static constexpr u64 kLayout = {layout:#x}ULL;
    static constexpr int kColumns = {columns};
    static constexpr int kInstances = {instances};
    static constexpr i64 kWeightBytes = {weight_bytes};
    static constexpr i64 kTableBytes = {table_bytes};
    using Parts = model_{name}::Parts;
}};

}}
{for_warp}
namespace kiln::single_thread {{
{for_thread}
}}
)";

/// They are templates only so that they cost nothing unless they are called.
constexpr std::string_view kFunctionsSource = R"(
{head} kiln::vec<{outputs}> {name}(kiln::Params params, kiln::vec<{inputs}> input, bool active = true) {{
    kiln::vec<{outputs}> output;
    kiln::device::evaluate<KilnModel, {caller}>(params, input.values, output.values, active);
    return output;
}}

{head} kiln::vec<{outputs}> {name}_with_gradient(kiln::Params params, kiln::vec<{inputs}> input,
        kiln::vec<{outputs}> output_gradient, kiln::vec<{inputs}>& input_gradient, bool active = true) {{
    kiln::vec<{outputs}> output;
    kiln::device::evaluate_with_gradient<KilnModel, {caller}>(params, input.values, output.values,
        output_gradient.values, input_gradient.values, active);
    return output;
}}

{head} bool {name}_backward(const kiln::TrainerParams& params, kiln::vec<{inputs}> input,
        kiln::vec<{outputs}> output_gradient, bool active = true) {{
    return kiln::device::queue_row<KilnModel, {caller}, kiln::device::output_gradients>(params, input.values,
        output_gradient.values, active);
}}

{head} bool {name}_train(const kiln::TrainerParams& params, kiln::vec<{inputs}> input,
        kiln::vec<{outputs}> target, bool active = true) {{
    return kiln::device::queue_row<KilnModel, {caller}, kiln::device::targets>(params, input.values, target.values, active);
}}
)";

std::string functions_source(const EmbeddedModel& model, std::string_view caller) {
    const std::string head = fmt::format(
        "template <class KilnModel = kiln::device::model_{}::Model>\n__device__ __forceinline__", model.name);
    return fmt::format(kFunctionsSource, fmt::arg("head", head), fmt::arg("name", model.name),
                       fmt::arg("caller", fmt::format("kiln::device::Caller::{}", caller)),
                       fmt::arg("inputs", model.graph.n_inputs), fmt::arg("outputs", model.graph.n_outputs));
}

}  // namespace

EncodingSource model_source(const EmbeddedModel& model) {
    constexpr std::string_view kElements[] = {"Fp16", "float", "Bf16"};
    const auto& [name, graph, schedule] = model;
    EncodingSource source = parts_source(graph, schedule);
    const int element_bytes = schedule.plans.front().element_bytes;
    int columns = graph.n_inputs;
    for (const Plan& plan : schedule.plans) columns += plan.subgraph.n_outputs;
    source.text =
        fmt::format(kModelSource, fmt::arg("element", kElements[static_cast<int>(graph.precision)]),
                    fmt::arg("parts", source.text), fmt::arg("layout", embedded_layout(graph, schedule)),
                    fmt::arg("columns", columns), fmt::arg("instances", graph.has_instances() ? graph.n_instances : 0),
                    fmt::arg("weight_bytes", schedule.matrix_elements() * element_bytes),
                    fmt::arg("table_bytes", table_elements(graph) * element_bytes), fmt::arg("name", name),
                    fmt::arg("for_warp", functions_source(model, "warp")),
                    fmt::arg("for_thread", functions_source(model, "thread")));
    return source;
}

std::string embedded_source(std::span<const EmbeddedModel> models, std::span<const std::string> defines) {
    std::string source = "#define KILN_IN_USER_KERNEL\n";
    for (const EmbeddedModel& model : models) {
        const auto [includes, text] = model_source(model);
        for (const std::string& header : includes) source += embedded_include(header);
        source += text;
    }
    return source + redefined(defines);
}

std::uint64_t embedded_layout(const ModelGraph& graph, Schedule schedule) {
    // These follow the architecture or `accumulate`, and move no parameter. So code for one GPU can read those of any
    // other.
    for (Plan& plan : schedule.plans) {
        plan.half_sums = false;
        plan.embedded_tiles = 0;
        std::ranges::fill(plan.grid_choices, GridChoices{});
    }
    const std::string text =
        fmt::format("{} {} {} {}", name_of(graph.precision), graph.n_instances,
                    graph.has_instances() ? table_elements(graph) : 0, parts_source(graph, schedule).text);
    return std::stoull(digest(text).substr(0, 16), nullptr, 16);
}

std::string embedded_header_name(std::string_view name) {
    return fmt::format("kiln/device/{}", name);
}

std::string embedded_include(std::string_view name) {
    return fmt::format("#include \"{}\"\n", embedded_header_name(name));
}

std::string embedded_header_text(std::string_view text) {
    return replaced(text, "#include \"", "#include \"" + embedded_header_name(""));
}

}  // namespace kiln::detail
