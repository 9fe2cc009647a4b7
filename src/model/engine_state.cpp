#include "model/engine_state.hpp"

#include "base/fail.hpp"
#include "codegen/unit.hpp"
#include "optimizer/optimizer.hpp"

#include <charconv>

namespace kiln::detail {
namespace {

EngineState::Opener opener_for(std::string_view device) {
    if (device == "cpu") return [](const jit::Compiler&) { return std::make_unique<HostBackend>(); };
    std::optional<int> ordinal;
    if (device != "cuda") {
        constexpr std::string_view kPrefix = "cuda:";
        int number = -1;
        const char* end = device.data() + device.size();
        if (!device.starts_with(kPrefix) || std::from_chars(device.data() + kPrefix.size(), end, number).ptr != end ||
            number < 0) {
            fail(ErrorKind::argument, "unknown device \"{}\"; expected cuda, cuda:N or cpu", device);
        }
        ordinal = number;
    }
    return [ordinal](const jit::Compiler& compiler) { return open_gpu(ordinal, compiler); };
}

}  // namespace

EngineState::EngineState(const EngineOptions& options, Opener open, const PlanChoices& choices)
    : compiler_({.cache_dir = options.cache_dir,
                 .nvrtc = options.nvrtc,
                 .log = options.log,
                 .cache_only = options.cache_only,
                 .cache_read_dirs = options.cache_read_dirs,
                 .cache_max_bytes = options.cache_max_bytes}),
      is_cpu_(options.device == "cpu"),
      debug_(options.debug),
      open_(open ? std::move(open) : opener_for(options.device)),
      choices_(choices) {}

const Backend& EngineState::backend() const {
    const std::lock_guard lock(opening_);
    if (!backend_) backend_ = open_(compiler_);
    return *backend_;
}

const Processor& EngineState::processor(std::string_view purpose) const {
    const Processor* processor = backend().processor();
    if (processor == nullptr) fail(ErrorKind::argument, "{} needs a GPU, but this engine's device is cpu", purpose);
    return *processor;
}

Architecture EngineState::architecture(const TargetOptions& target) const {
    return target.arch.empty() ? processor("compiling without a named architecture").architecture()
                               : parse_architecture(target.arch);
}

Plan EngineState::plan(const Spec& spec, const Architecture& architecture, bool training) const {
    return training ? plan_training(spec, architecture, choices_) : plan_inference(spec, architecture, choices_);
}

std::vector<Plan> EngineState::plans(const Spec& spec, const TargetOptions& target) const {
    const Architecture chosen = architecture(target);
    std::vector<Plan> needed;
    if (target.passes.infer) needed.push_back(plan(spec, chosen, false));
    if (target.passes.train || target.passes.backward) needed.push_back(plan(spec, chosen, true));
    return needed;
}

jit::Request EngineState::request(const Spec& spec, const Plan& plan) const {
    return generated(plan.is_training ? "train.cu" : "infer.cu", generate_source(spec, plan), spec, plan.architecture);
}

jit::Request EngineState::optimizer_request(const Spec& spec, const Architecture& architecture) const {
    return generated("optimizer.cu", optimizer_source(spec), spec, architecture);
}

jit::Request EngineState::generated(std::string name, std::string source, const Spec& spec,
                                    const Architecture& architecture) const {
    jit::Request request{.name = std::move(name),
                         .source = std::move(source),
                         .defines = unit_defines(spec.precision, architecture),
                         .arch = architecture.target(),
                         .debug = debug_};
    for (const DeviceHeader& header : device_headers()) {
        request.headers.push_back({std::string(header.name), std::string(header.text)});
    }
    return request;
}

jit::Request EngineState::request(std::string_view source, const CompileOptions& options,
                                  const Architecture& architecture) const {
    jit::Request request{.name = options.name,
                         .source = std::string(source),
                         .defines = unit_defines(Precision::fp16, architecture),
                         .include_dirs = options.include_dirs,
                         .arch = architecture.target(),
                         .debug = debug_};
    request.defines.insert(request.defines.end(), options.defines.begin(), options.defines.end());
    return request;
}

std::vector<jit::Request> EngineState::requests(const Spec& spec, const TargetOptions& target) const {
    std::vector<jit::Request> units;
    for (const Plan& needed : plans(spec, target)) units.push_back(request(spec, needed));
    if (target.passes.train) units.push_back(optimizer_request(spec, architecture(target)));
    return units;
}

jit::Binary EngineState::build(const jit::Request& request, const TargetOptions& target, bool must_store) const {
    jit::BuildOptions options{.must_store = must_store};
    if (const cuda::Properties* gpu = target.arch.empty() ? backend().gpu() : nullptr) {
        options.driver_version = gpu->driver_version;
    }
    return compiler_.build(request, options);
}

}  // namespace kiln::detail
