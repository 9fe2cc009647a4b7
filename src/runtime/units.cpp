#include "runtime/units.hpp"

#include "base/access.hpp"
#include "base/byte_order_mark.hpp"
#include "base/fail.hpp"
#include "codegen/embedded_source.hpp"
#include "codegen/unit.hpp"
#include "runtime/optimizer/optimizer.hpp"

#include <algorithm>
#include <set>

namespace kiln::detail {
namespace {

bool is_identifier(std::string_view name) {
    constexpr std::string_view kLetters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    return !name.empty() && kLetters.find(name.front()) >= 10 &&
           name.find_first_not_of(kLetters) == std::string_view::npos;
}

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

Plan Units::plan(Operation operation, const Spec& spec, const Architecture& architecture) const {
    return make_plan(operation, spec, architecture, choices_);
}

std::vector<Plan> Units::plans(const Spec& spec, const Passes& passes, const Architecture& architecture) const {
    std::vector<Plan> needed;
    for (const Operation operation : operations_of(passes)) needed.push_back(plan(operation, spec, architecture));
    return needed;
}

std::vector<Unit> Units::stages(const Spec& spec, const Plan& plan) const {
    const std::vector<const Stage*> distinct = plan.distinct_stages();
    const std::size_t together = choices_.one_unit ? distinct.size() : 1;
    std::vector<Unit> units;
    for (std::size_t first = 0; first < distinct.size(); first += together) {
        const std::span<const Stage* const> some(&distinct[first], together);
        Unit& unit = units.emplace_back();
        unit.request = generated(fmt::format("{}.{}.cu", name_of(plan.operation), some.front()->kernel),
                                 generate_source(spec, plan, some), spec, plan.architecture);
        for (const Stage* stage : some) unit.entries.push_back(stage->kernel);
    }
    return units;
}

Unit Units::housekeeping(const Spec& spec, const Architecture& architecture) const {
    return {generated("housekeeping.cu", housekeeping_source(), spec, architecture),
            {kPackKernel, kClearKernel, kRandomizeKernel}};
}

Unit Units::optimizer(const Spec& spec, const Architecture& architecture) const {
    return {generated("optimizer.cu", optimizer_source(spec), spec, architecture), optimizer_entries(spec)};
}

jit::Request Units::request(std::string_view source, const CompileOptions& options,
                            const Architecture& architecture) const {
    const Precision precision =
        options.models.empty() ? Precision::fp16 : Access::state(options.models.front().config)->precision;
    jit::Request request = unit(options.name, std::string(source), precision, architecture);
    for (const std::string& define : options.defines) {
        const std::string name = macro_name(define);
        std::erase_if(request.defines, [&](const std::string& earlier) { return macro_name(earlier) == name; });
        request.defines.push_back(define);
    }
    if (!options.models.empty()) add_models(request, options, architecture);
    for (const SourceHeader& header : options.headers) request.headers.push_back({header.name, header.text});
    request.include_dirs = options.include_dirs;
    request.options = options.options;
    request.include_id = options.include_id;
    return request;
}

void Units::add_models(jit::Request& request, const CompileOptions& options, const Architecture& architecture) const {
    std::vector<EmbeddedModel> models;
    std::set<std::string_view> names;
    std::set<Precision> precisions;
    for (const NamedModel& model : options.models) {
        const Spec& spec = *Access::state(model.config);
        if (!is_identifier(model.name))
            fail(ErrorKind::argument, "\"{}\" cannot name a model; expected letters, digits and _, and no digit first",
                 model.name);
        if (!names.insert(model.name).second) fail(ErrorKind::argument, "two models are named \"{}\"", model.name);
        if (const std::string problem = embedding_problem(spec); !problem.empty()) {
            fail(ErrorKind::argument, "model \"{}\" cannot be called from a kernel: {}", model.name, problem);
        }
        models.push_back({model.name, spec, plan(Operation::embedded, spec, architecture)});
        precisions.insert(spec.precision);
    }
    request.headers.push_back({std::string(kModelsHeader), embedded_source(models, request.defines)});
    request.defines = unit_defines(models.front().spec.precision, architecture);
    for (const Precision precision : precisions) {
        for (const DeviceHeader& header : device_headers()) {
            request.headers.push_back(
                {embedded_header_name(precision, header.name), embedded_header_text(precision, header.text)});
        }
    }
    request.source =
        fmt::format("#include \"{}\"\n#line 1\n{}", kModelsHeader, without_byte_order_mark(request.source));
}

std::vector<jit::Request> Units::requests(const Spec& spec, const Passes& passes,
                                          const Architecture& architecture) const {
    std::vector<jit::Request> all;
    for (const Plan& needed : plans(spec, passes, architecture)) {
        for (Unit& unit : stages(spec, needed)) all.push_back(std::move(unit.request));
    }
    if (passes.train) all.push_back(optimizer(spec, architecture).request);
    if (!operations_of(passes).empty()) all.push_back(housekeeping(spec, architecture).request);
    return all;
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

jit::Request Units::generated(std::string name, std::string source, const Spec& spec,
                              const Architecture& architecture) const {
    jit::Request request = unit(std::move(name), std::move(source), spec.precision, architecture);
    request.minimal = true;
    for (const DeviceHeader& header : device_headers()) {
        request.headers.push_back({std::string(header.name), std::string(header.text)});
    }
    return request;
}

}  // namespace kiln::detail
