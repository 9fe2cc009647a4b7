// One GPU through the driver API. Knows nothing of networks.
#pragma once

#include <kiln/engine.hpp>
#include <kiln/view.hpp>

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace kiln::detail::cuda {

class Driver;

struct Properties {
    std::string name;
    int compute_capability = 0;  ///< 86 for 8.6.
    int sm_count = 0;
    int max_shared_bytes = 0;  ///< A block, when asked for.
    std::size_t memory_bytes = 0;
    int driver_version = 0;  ///< As `cuDriverGetVersion` gives it.
};

/// A `CUfunction`, valid while its module lives.
using Function = void*;

struct Launch {
    std::array<unsigned, 3> grid = {1, 1, 1};
    std::array<unsigned, 3> block = {1, 1, 1};
    unsigned shared_bytes = 0;
    Stream stream = nullptr;
    bool awaits_previous_launch = false;  ///< The kernel waits for earlier work by itself, so it may start early.
};

/// Thread-safe. Each call makes the device's context current, and leaves the caller's as it was.
class Device {
public:
    /// The primary context of GPU `ordinal`; without one, the current context, else that of GPU 0.
    /// Throws `ErrorKind::unavailable`, saying what is missing and how to mend it.
    explicit Device(std::optional<int> ordinal, Allocator allocator = {});

    /// The same on a given driver, which must outlive the device and its memory.
    Device(const Driver& driver, std::optional<int> ordinal, Allocator allocator = {});
    ~Device();

    [[nodiscard]] const Properties& properties() const;

    /// It neither waits for any other stream nor disturbs a capture, as the default stream would.
    [[nodiscard]] Stream own_stream() const;

    /// Null for 0 bytes. It comes from the allocator, if there is one, and keeps that alive.
    [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes) const;

    /// Both follow the work queued on `stream`, and return once the copy is complete.
    void upload(void* device, const void* host, std::size_t bytes, Stream stream) const;
    void download(void* host, const void* device, std::size_t bytes, Stream stream) const;

    /// Only queues.
    void clear(void* device, std::size_t bytes, Stream stream) const;

    /// Loads a cubin or PTX, once for equal images, and resolves a kernel, allowing it all the dynamic shared memory
    /// there is. Modules stay loaded, because a captured graph may outlive whatever launched into it.
    [[nodiscard]] Function load(const std::string& image, const std::string& entry) const;

    /// The memory of a `__device__` or `__constant__` variable in the module of that kernel.
    [[nodiscard]] KernelVariable variable(Function function, const std::string& name) const;

    [[nodiscard]] int blocks_per_sm(Function function, int threads, int shared_bytes) const;
    void launch(Function function, const Launch& launch, void** arguments) const;

    [[nodiscard]] bool is_capturing(Stream stream) const;

    /// With the context current throughout, so that the calls within need not each make it so.
    void in_context(const std::function<void()>& work) const;
    void synchronize(Stream stream) const;

    /// Seconds between two events around `work`.
    [[nodiscard]] double time(const std::function<void()>& work, Stream stream) const;

private:
    /// Waiting would fail, and would also spoil the caller's capture.
    void refuse_capture(Stream stream) const;

    struct State;
    std::shared_ptr<State> state_;
};

}  // namespace kiln::detail::cuda
