#include "api/engine_state.hpp"

#include "base/access.hpp"
#include "base/fail.hpp"
#include "jit/settings.hpp"
#include "runtime/cpu_executor.hpp"

#include <charconv>

namespace kiln::detail {
namespace {

EngineState::Opener opener_for(std::string_view device, const Allocator& allocator) {
    if (!allocator.allocate != !allocator.free) fail(ErrorKind::argument, "an allocator needs both allocate and free");
    if (device == "cpu") return [allocator](const jit::Compiler&) { return std::make_unique<HostBackend>(allocator); };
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
    return [ordinal, allocator](const jit::Compiler& compiler) { return open_gpu(ordinal, compiler, {}, allocator); };
}

}  // namespace

EngineState::EngineState(const EngineOptions& options, Opener open, const PlanChoices& choices)
    : compiler_({.cache_dir = options.cache_dir,
                 .nvrtc = options.nvrtc,
                 .log = options.log,
                 .cache_only = options.cache_only,
                 .cache_read_dirs = options.cache_read_dirs,
                 .cache_max_bytes = options.cache_max_bytes,
                 .bundle = options.bundle,
                 .bundle_bytes = options.bundle_bytes}),
      log_(options.log),
      is_cpu_(options.device == "cpu"),
      is_untuned_(options.untuned || jit::is_switched_on("KILN_UNTUNED")),
      open_(open ? std::move(open) : opener_for(options.device, options.allocator)),
      units_(options, choices) {}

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

std::vector<BatchSchedule> EngineState::schedules(Operation operation, const Spec& spec,
                                                  const TargetOptions& target) const {
    const Architecture planned = architecture(target);
    if (target.arch.empty() && !is_untuned_) return tunings().schedules(operation, spec);
    return for_any_batch(units_.schedule(operation, spec, planned));
}

std::vector<Schedule> EngineState::schedules(const Spec& spec, const TargetOptions& target, std::int64_t rows) const {
    std::vector<Schedule> needed;
    for (const Operation operation : operations_of(target.passes)) {
        const std::vector<BatchSchedule> by_batch = schedules(operation, spec, target);
        needed.push_back(serving(by_batch, rows).schedule);
    }
    return needed;
}

std::vector<jit::Request> EngineState::requests(const Spec& spec, const TargetOptions& target) const {
    const Architecture planned = architecture(target);
    std::vector<Schedule> needed;
    for (const Operation operation : operations_of(target.passes)) {
        // Other GPUs of this architecture may use the folder too.
        needed.push_back(units_.schedule(operation, spec, planned));
        if (!target.arch.empty()) continue;
        for (BatchSchedule& tuned : schedules(operation, spec, target)) {
            if (!tuned.candidate.empty()) needed.push_back(std::move(tuned.schedule));
        }
    }
    for (std::size_t i = 0, plain = needed.size(); target.passes.counted && i < plain; ++i)
        needed.push_back(counting_rows(needed[i]));
    std::vector<jit::Request> all = units_.requests(needed);
    if (target.passes.train) all.push_back(units_.optimizer(spec, planned).request);
    if (target.passes.backward) all.push_back(units_.lent_adam(planned).request);
    if (!needed.empty()) all.push_back(units_.housekeeping(spec, planned).request);
    return all;
}

void EngineState::bundle_tunings(const Spec& spec, const TargetOptions& target) const {
    if (target.bundle == nullptr || !target.arch.empty() || is_untuned_) return;
    for (const Operation operation : operations_of(target.passes))
        tunings().copy_to(*Access::state(*target.bundle), operation, spec);
}

jit::Request::Advice EngineState::name_stand_in(TargetOptions& target, const CodeFor& code_for) const {
    if (!target.arch.empty()) return {};
    const Architecture own = architecture(target);
    const Choice choice = backend().processor()->choose(code_for(own), code_for);
    if (choice.architecture.target() != own.target()) target.arch = choice.architecture.name();
    return choice.advice;
}

std::unique_ptr<Executor> EngineState::make_executor(const Spec& spec, Parameters& parameters,
                                                     Scheduler scheduler) const {
    if (backend().processor() == nullptr) return make_cpu_executor(backend(), spec, parameters);
    if (!scheduler) scheduler = [this](Operation pass, const Spec& asked) { return schedules(pass, asked, {}); };
    return std::make_unique<GpuExecutor>(backend(), units_, std::move(scheduler), scratch_, spec, parameters);
}

std::vector<jit::Binary> EngineState::build(std::span<const jit::Request> requests, const TargetOptions& target,
                                            bool is_warming) const {
    jit::Bundle* bundle = is_warming && target.bundle != nullptr ? Access::state(*target.bundle).get() : nullptr;
    jit::BuildOptions options{.must_store = is_warming && bundle == nullptr, .bundle = bundle};
    if (const cuda::Properties* gpu = target.arch.empty() ? backend().gpu() : nullptr) {
        options.driver_version = gpu->driver_version;
    }
    return compiler_.build_all(requests, options);
}

}  // namespace kiln::detail
