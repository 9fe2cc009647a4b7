#include "runtime/units.hpp"

#include "base/access.hpp"
#include "base/byte_order_mark.hpp"
#include "base/fail.hpp"
#include "base/identifier.hpp"
#include "runtime/optimizer/optimizer.hpp"
#include "schedule/embedded_source.hpp"
#include "schedule/standalone_header.hpp"
#include "stages/unit.hpp"

#include <algorithm>
#include <set>

namespace kiln::detail {
namespace {

/// Of `NAME`, `NAME=VALUE` or `NAME(X)=VALUE`.
std::string macro_name(const std::string& define) {
    std::string name = define.substr(0, define.find_first_of("=("));
    if (!is_identifier(name))
        fail(ErrorKind::argument, "the define \"{}\" does not begin with a macro's name; expected NAME or NAME=VALUE",
             define);
    if (define.find_first_of("\r\n") != std::string::npos || define.ends_with('\\')) {
        fail(ErrorKind::argument, "the define of {} does not end on its own line", name);
    }
    return name;
}

constexpr std::string_view kIntegersHeader = "embedded/integers.cuh";
constexpr std::string_view kMathHeader = "embedded/math.cuh";

/// Without models, the source needs only a few of kiln's headers. The user's own go first.
void add_device_headers(jit::Request& request, const CompileOptions& options) {
    constexpr std::string_view kForAnyKernel[] = {kIntegersHeader, kMathHeader, "embedded/types.cuh"};
    for (const DeviceHeader& header : device_headers()) {
        if (!options.models.empty() || std::ranges::count(kForAnyKernel, header.name) != 0)
            request.headers.push_back({embedded_header_name(header.name), embedded_header_text(header.text)});
    }
    const auto offer = [&](const std::string& name, std::string_view header) {
        if (std::ranges::count(options.headers, name, &SourceHeader::name) == 0)
            request.headers.push_back({name, embedded_include(header)});
    };
    offer("kiln/math.cuh", kMathHeader);
    // NVRTC would take these in place of those in the user's folders.
    if (!options.include_dirs.empty() || !options.include_id.empty()) return;
    offer("cstdint", kIntegersHeader);
    offer("stdint.h", kIntegersHeader);
}

}  // namespace

std::vector<Operation> operations_of(const Passes& passes) {
    std::vector<Operation> operations;
    if (passes.infer) operations.push_back(Operation::inference);
    if (passes.train || passes.backward) operations.push_back(Operation::training);
    if (passes.second) operations.push_back(Operation::second_order);
    return operations;
}

Units::Units(const EngineOptions& options, const PlanChoices& choices)
    : debug_(options.debug), line_info_(options.line_info), choices_(choices) {}

Schedule Units::schedule(Operation operation, const Spec& spec, const Architecture& architecture,
                         const Candidate& candidate) const {
    PlanChoices choices = choices_of(candidate, choices_).value();
    // Unoptimised code may need all the registers that a thread can have, or ptxas 12.0 gives up.
    if (debug_ && operation == Operation::inference) choices.warpgroups = 2;
    return make_schedule(operation, spec, architecture, choices);
}

std::vector<std::vector<Unit>> Units::stages(const Schedule& schedule) const {
    const Precision precision = schedule.plans.front().subgraph.precision;
    const Architecture& architecture = schedule.plans.front().architecture;
    std::vector<std::vector<Unit>> all;
    for (const Plan& plan : schedule.plans) {
        const std::vector<PlanKernel> distinct = kernels_of(plan).distinct;
        const std::size_t together = choices_.one_unit ? distinct.size() : 1;
        std::vector<Unit>& units = all.emplace_back();
        for (std::size_t first = 0; first < distinct.size(); first += together) {
            const std::span<const PlanKernel> some(&distinct[first], together);
            Unit& unit = units.emplace_back();
            unit.request = generated(fmt::format("{}.{}.cu", name_of(plan.operation), some.front().entry),
                                     generate_source(plan, some), precision, architecture);
            for (const PlanKernel& kernel : some) unit.entries.push_back(kernel.entry);
        }
    }
    std::vector<Unit> shared;
    if (schedule.copies_columns())
        shared.push_back({generated("copy.cu", copy_source(), precision, architecture), {kCopyKernel}});
    if (schedule.groups_rows())
        shared.push_back({generated("grouping.cu", grouping_source(), precision, architecture),
                          {kCountRowsKernel, kListRowsKernel}});
    if (!shared.empty()) all.push_back(std::move(shared));
    return all;
}

Unit Units::housekeeping(const Spec& spec, const Architecture& architecture) const {
    return {generated("housekeeping.cu", housekeeping_source(), spec.precision, architecture),
            {kPackKernel, kClearKernel, kRandomizeKernel, kEmptyQueueKernel}};
}

Unit Units::optimizer(const Spec& spec, const Architecture& architecture) const {
    return {generated("optimizer.cu", optimizer_source(spec), spec.precision, architecture), optimizer_entries(spec)};
}

Unit Units::lent_adam(const Architecture& architecture) const {
    return {generated("lent_adam.cu", lent_adam_source(), Precision::fp32, architecture), {kLentAdamKernel}};
}

jit::Request Units::request(std::string_view source, const CompileOptions& options,
                            const Architecture& architecture) const {
    const Precision precision =
        options.models.empty() ? Precision::fp16 : Access::state(options.models.front().config)->precision;
    jit::Request request = unit(options.name, embedded_include(kIntegersHeader), precision, architecture);
    for (const std::string& define : options.defines) {
        const std::string name = macro_name(define);
        std::erase_if(request.defines, [&](const std::string& earlier) { return macro_name(earlier) == name; });
        request.defines.push_back(define);
    }
    if (!options.models.empty()) add_models(request, options, architecture);
    request.source += fmt::format("#line 1\n{}", without_byte_order_mark(source));
    add_device_headers(request, options);
    for (const SourceHeader& header : options.headers) request.headers.push_back({header.name, header.text});
    request.include_dirs = options.include_dirs;
    request.options = options.options;
    request.include_id = options.include_id;
    return request;
}

std::string Units::header(const NamedModel& model, const Architecture& architecture) const {
    return standalone_header(embedded(model, architecture));
}

EmbeddedModel Units::embedded(const NamedModel& model, const Architecture& architecture) const {
    const Spec& spec = *Access::state(model.config);
    if (!is_identifier(model.name))
        fail(ErrorKind::argument, "\"{}\" cannot name a model; expected letters, digits and _, and no digit first",
             model.name);
    if (const std::string problem = embedding_problem(spec); !problem.empty())
        fail(ErrorKind::argument, "model \"{}\" cannot be called from a kernel: {}", model.name, problem);
    return {model.name, spec, schedule(Operation::embedded, spec, architecture)};
}

void Units::add_models(jit::Request& request, const CompileOptions& options, const Architecture& architecture) const {
    std::vector<EmbeddedModel> models;
    std::set<std::string_view> names;
    for (const NamedModel& model : options.models) {
        models.push_back(embedded(model, architecture));
        if (!names.insert(model.name).second) fail(ErrorKind::argument, "two models are named \"{}\"", model.name);
    }
    request.headers.push_back({std::string(kModelsHeader), embedded_source(models, request.defines)});
    request.defines = unit_defines(models.front().graph.precision, architecture);
    request.source += fmt::format("#include \"{}\"\n", kModelsHeader);
}

std::vector<jit::Request> Units::requests(std::span<const Schedule> schedules) const {
    std::vector<jit::Request> all;
    std::set<std::string> sources;  // Passes of a graph have kernels in common.
    for (const Schedule& needed : schedules) {
        for (std::vector<Unit>& units : stages(needed)) {
            for (Unit& unit : units) {
                if (sources.insert(unit.request.source).second) all.push_back(std::move(unit.request));
            }
        }
    }
    return all;
}

Code Units::code(const Schedule& schedule) const {
    if (schedule.operation == Operation::embedded) return {};  // The user's kernel holds it.
    Code code{requests({&schedule, 1})};
    for (const Plan& plan : schedule.plans) {
        for (const auto& stage : plan.stages)
            code.shared_bytes = std::max(code.shared_bytes, shape_of(stage).shared_bytes);
    }
    return code;
}

jit::Request Units::unit(std::string name, std::string source, Precision precision,
                         const Architecture& architecture) const {
    return {.name = std::move(name),
            .source = std::move(source),
            .defines = unit_defines(precision, architecture),
            .arch = architecture.target(),
            .debug = debug_,
            .line_info = line_info_};
}

jit::Request Units::generated(std::string name, std::string source, Precision precision,
                              const Architecture& architecture) const {
    jit::Request request = unit(std::move(name), std::move(source), precision, architecture);
    request.minimal = true;
    for (const DeviceHeader& header : device_headers()) {
        request.headers.push_back({std::string(header.name), std::string(header.text)});
    }
    return request;
}

}  // namespace kiln::detail
