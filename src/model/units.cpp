#include "model/units.hpp"

#include "codegen/unit.hpp"
#include "model/engine_state.hpp"
#include "optimizer/optimizer.hpp"

namespace kiln::detail {

Units::Units(const EngineState& engine, const EngineOptions& options, const PlanChoices& choices)
    : engine_(engine), debug_(options.debug), line_info_(options.line_info), choices_(choices) {}

Plan Units::plan(const Spec& spec, const Architecture& architecture, bool training) const {
    return training ? plan_training(spec, architecture, choices_) : plan_inference(spec, architecture, choices_);
}

std::vector<Plan> Units::plans(const Spec& spec, const TargetOptions& target) const {
    const Architecture chosen = engine_.architecture(target);
    std::vector<Plan> needed;
    if (target.passes.infer) needed.push_back(plan(spec, chosen, false));
    if (target.passes.train || target.passes.backward) needed.push_back(plan(spec, chosen, true));
    return needed;
}

jit::Request Units::request(const Spec& spec, const Plan& plan) const {
    return generated(plan.is_training ? "train.cu" : "infer.cu", generate_source(spec, plan), spec, plan.architecture);
}

jit::Request Units::optimizer_request(const Spec& spec, const Architecture& architecture) const {
    return generated("optimizer.cu", optimizer_source(spec), spec, architecture);
}

jit::Request Units::request(std::string_view source, const CompileOptions& options,
                            const Architecture& architecture) const {
    jit::Request request = unit(options.name, std::string(source), Precision::fp16, architecture);
    request.defines.insert(request.defines.end(), options.defines.begin(), options.defines.end());
    for (const SourceHeader& header : options.headers) request.headers.push_back({header.name, header.text});
    request.include_dirs = options.include_dirs;
    request.options = options.options;
    request.include_id = options.include_id;
    return request;
}

std::vector<jit::Request> Units::requests(const Spec& spec, const TargetOptions& target) const {
    std::vector<jit::Request> units;
    for (const Plan& needed : plans(spec, target)) units.push_back(request(spec, needed));
    if (target.passes.train) units.push_back(optimizer_request(spec, engine_.architecture(target)));
    return units;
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
    for (const DeviceHeader& header : device_headers()) {
        request.headers.push_back({std::string(header.name), std::string(header.text)});
    }
    return request;
}

}  // namespace kiln::detail
