#include "base/fail.hpp"
#include "runtime/backend.hpp"

#include <atomic>

namespace kiln::detail {
namespace {

class GpuBackend final : public Backend, public Processor {
public:
    GpuBackend(std::optional<int> ordinal, const jit::Compiler& compiler, const std::optional<Pose>& pose,
               const Allocator& allocator)
        : device_(ordinal, allocator),
          compiler_(compiler),
          real_(architecture_of(device_.properties().compute_capability)),
          planned_(pose ? pose->architecture : real_),
          is_posing_(pose.has_value()),
          sm_count_(pose && pose->sm_count ? *pose->sm_count : device_.properties().sm_count) {
        if (planned_.shared_bytes > device_.properties().max_shared_bytes) {
            fail(ErrorKind::unavailable,
                 "{} gives a block {} bytes of shared memory, where kiln's plans for {} need {}",
                 device_.properties().name, device_.properties().max_shared_bytes, planned_.name(),
                 planned_.shared_bytes);
        }
    }

    [[nodiscard]] std::string name() const override { return device_.properties().name; }
    [[nodiscard]] const Processor* processor() const override { return this; }
    [[nodiscard]] const cuda::Properties* gpu() const override { return &device_.properties(); }
    [[nodiscard]] Stream own_stream() const override { return device_.own_stream(); }
    [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes) const override { return device_.allocate(bytes); }

    void upload(void* device, const void* host, std::size_t bytes, Stream stream) const override {
        device_.upload(device, host, bytes, stream);
    }

    void download(void* host, const void* device, std::size_t bytes, Stream stream) const override {
        device_.download(host, device, bytes, stream);
    }

    void clear(void* device, std::size_t bytes, Stream stream) const override { device_.clear(device, bytes, stream); }
    void synchronize(Stream stream) const override { device_.synchronize(stream); }

    [[nodiscard]] double time(const std::function<void()>& work, Stream stream) const override {
        return device_.time(work, stream);
    }

    [[nodiscard]] Architecture architecture() const override { return planned_; }
    [[nodiscard]] int sm_count() const override { return sm_count_; }

    [[nodiscard]] Choice choose(const Code& own, CodeFor others) const override {
        return is_posing_ ? Choice{planned_}
                          : choose_architecture(compiler_, device_.properties(), own, std::move(others));
    }

    [[nodiscard]] std::vector<Kernels> load(std::vector<Unit> units) const override {
        std::vector<jit::Request> requests;
        requests.reserve(units.size());
        for (Unit& unit : units) {
            if (is_posing_) unit.request.arch = real_.target();
            if (unit.request.arch != real_.target()) has_stand_ins_ = true;
            requests.push_back(std::move(unit.request));
        }
        const std::vector<jit::Binary> binaries =
            compiler_.build_all(requests, {.driver_version = device_.properties().driver_version});
        std::vector<Kernels> kernels(units.size());
        for (std::size_t i = 0; i < units.size(); ++i) {
            for (const std::string& entry : units[i].entries) {
                const jit::KernelResources& resources = find_kernel(binaries[i], entry);
                kernels[i][entry] = {device_.load(binaries[i].image, entry), resources};
            }
        }
        return kernels;
    }

    [[nodiscard]] KernelVariable variable(cuda::Function function, const std::string& name) const override {
        return device_.variable(function, name);
    }

    [[nodiscard]] int blocks_per_sm(cuda::Function function, int threads, int shared_bytes) const override {
        return device_.blocks_per_sm(function, threads, shared_bytes);
    }

    void launch(cuda::Function function, const cuda::Launch& launch, void** arguments) const override {
        // Another architecture's kernels do not wait for earlier launches by themselves.
        cuda::Launch safe = launch;
        if (has_stand_ins_) safe.awaits_previous_launch = false;
        device_.launch(function, safe, arguments);
    }

    void in_context(const std::function<void()>& work) const override { device_.in_context(work); }

    [[nodiscard]] bool is_capturing(Stream stream) const override { return device_.is_capturing(stream); }

private:
    cuda::Device device_;
    const jit::Compiler& compiler_;
    Architecture real_;
    Architecture planned_;
    bool is_posing_;
    int sm_count_;
    mutable std::atomic<bool> has_stand_ins_ = false;
};

}  // namespace

std::unique_ptr<Backend> open_gpu(std::optional<int> ordinal, const jit::Compiler& compiler,
                                  const std::optional<Pose>& pose, const Allocator& allocator) {
    return std::make_unique<GpuBackend>(ordinal, compiler, pose, allocator);
}

Unit chosen_unit(const Processor& processor, const std::function<Unit(const Architecture&)>& unit_for) {
    const CodeFor code_for = [unit_for](const Architecture& other) { return Code{{unit_for(other).request}}; };
    Choice choice = processor.choose(code_for(processor.architecture()), code_for);
    Unit unit = unit_for(choice.architecture);
    unit.request.advice = std::move(choice.advice);
    return unit;
}

void refuse_while_capturing(const Backend& backend, Stream stream) {
    if (backend.is_capturing(stream)) {
        fail(ErrorKind::argument,
             "this call must load or allocate, which a capturing stream cannot; call prepare for this pass, with the "
             "stream, before the capture begins");
    }
}

const jit::KernelResources& find_kernel(const jit::Binary& binary, std::string_view entry) {
    std::string found;
    for (const jit::KernelResources& kernel : binary.kernels) {
        if (kernel.name == entry) return kernel;
        found += (found.empty() ? "" : ", ") + kernel.name;
    }
    fail(ErrorKind::argument, R"(the source has no kernel "{}"; it must be declared extern "C" __global__. Found: {})",
         entry, found.empty() ? "none" : found);
}

}  // namespace kiln::detail
