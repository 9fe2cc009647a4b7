#include "api/engine_state.hpp"

#include "base/fail.hpp"
#include "runtime/cpu_executor.hpp"
#include "runtime/gpu_executor.hpp"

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
                 .cache_max_bytes = options.cache_max_bytes}),
      is_cpu_(options.device == "cpu"),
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

std::unique_ptr<Executor> EngineState::make_executor(const Spec& spec, Parameters& parameters) const {
    if (backend().processor() == nullptr) return make_cpu_executor(backend(), spec, parameters);
    return std::make_unique<GpuExecutor>(backend(), units_, scratch_, spec, parameters);
}

std::vector<jit::Binary> EngineState::build(std::span<const jit::Request> requests, const TargetOptions& target,
                                            bool must_store) const {
    jit::BuildOptions options{.must_store = must_store};
    if (const cuda::Properties* gpu = target.arch.empty() ? backend().gpu() : nullptr) {
        options.driver_version = gpu->driver_version;
    }
    return compiler_.build_all(requests, options);
}

}  // namespace kiln::detail
