// The seam under Model and Buffer: a GPU, the host, or the tests' emulator.
#pragma once

#include "cuda/device.hpp"
#include "jit/compiler.hpp"
#include "runtime/stand_ins.hpp"
#include "stages/architecture.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail {

struct LoadedKernel {
    cuda::Function function = nullptr;
    jit::KernelResources resources;
};

/// By name.
using Kernels = std::map<std::string, LoadedKernel, std::less<>>;

/// A source, and the kernels that are wanted of it.
struct Unit {
    jit::Request request;
    std::vector<std::string> entries;
};

/// Something that runs CUDA source.
class Processor {
public:
    virtual ~Processor() = default;

    [[nodiscard]] virtual Architecture architecture() const = 0;
    [[nodiscard]] virtual int sm_count() const = 0;

    /// Whose code to load. `own` is that for its own architecture.
    [[nodiscard]] virtual Choice choose(const Code& /*own*/, CodeFor /*others*/) const { return {architecture()}; }

    /// Compiles them side by side, and gives the kernels of each.
    [[nodiscard]] virtual std::vector<Kernels> load(std::vector<Unit> units) const = 0;

    [[nodiscard]] virtual KernelVariable variable(cuda::Function function, const std::string& name) const = 0;

    [[nodiscard]] virtual int blocks_per_sm(cuda::Function function, int threads, int shared_bytes) const = 0;

    /// Many launches are quicker within one of these, which makes the device's context current just once.
    virtual void in_context(const std::function<void()>& work) const { work(); }

    virtual void launch(cuda::Function function, const cuda::Launch& launch, void** arguments) const = 0;
};

class Backend {
public:
    virtual ~Backend() = default;

    [[nodiscard]] virtual std::string name() const = 0;

    /// Null for the `cpu` device.
    [[nodiscard]] virtual const Processor* processor() const = 0;

    /// Null unless it is a real GPU.
    [[nodiscard]] virtual const cuda::Properties* gpu() const { return nullptr; }

    /// For filling memory that no other stream has seen yet.
    [[nodiscard]] virtual Stream own_stream() const { return nullptr; }

    [[nodiscard]] virtual bool is_capturing(Stream /*stream*/) const { return false; }

    [[nodiscard]] virtual std::shared_ptr<void> allocate(std::size_t bytes) const = 0;
    virtual void upload(void* device, const void* host, std::size_t bytes, Stream stream) const = 0;
    virtual void download(void* host, const void* device, std::size_t bytes, Stream stream) const = 0;
    virtual void clear(void* device, std::size_t bytes, Stream stream) const = 0;  ///< Only queues.
    virtual void synchronize(Stream stream) const = 0;
    [[nodiscard]] virtual double time(const std::function<void()>& work, Stream stream) const = 0;
};

class HostBackend : public Backend {
public:
    explicit HostBackend(Allocator allocator = {}) : allocator_(std::make_shared<Allocator>(std::move(allocator))) {}

    [[nodiscard]] std::string name() const override { return "cpu"; }
    [[nodiscard]] const Processor* processor() const override { return nullptr; }
    [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes) const override;
    void upload(void* device, const void* host, std::size_t bytes, Stream stream) const override;
    void download(void* host, const void* device, std::size_t bytes, Stream stream) const override;
    void clear(void* device, std::size_t bytes, Stream stream) const override;
    void synchronize(Stream /*stream*/) const override {}
    [[nodiscard]] double time(const std::function<void()>& work, Stream stream) const override;

private:
    std::shared_ptr<const Allocator> allocator_;  ///< Memory may outlive the backend.
};

/// For tests: another GPU, whose plans and code this one runs.
struct Pose {
    Architecture architecture;
    std::optional<int> sm_count = {};
};

/// `compiler` must outlive it.
std::unique_ptr<Backend> open_gpu(std::optional<int> ordinal, const jit::Compiler& compiler,
                                  const std::optional<Pose>& pose = {}, const Allocator& allocator = {});

/// A unit that no plan shapes, for the architecture that the processor chooses.
Unit chosen_unit(const Processor& processor, const std::function<Unit(const Architecture&)>& unit_for);

/// For a call that must load or allocate.
void refuse_while_capturing(const Backend& backend, Stream stream);

/// Throws, naming the kernels that there are, if `entry` is not one of them.
const jit::KernelResources& find_kernel(const jit::Binary& binary, std::string_view entry);

}  // namespace kiln::detail
