// Streams and graphs, made as an application would make them, in the primary context of GPU 0.
#pragma once

#include "cuda/driver.hpp"

#include <kiln/view.hpp>

#include <functional>
#include <memory>

namespace kiln::test {

/// Makes the primary context of GPU 0 current for a scope.
inline detail::cuda::ContextGuard enter_gpu() {
    const auto& driver = detail::cuda::Driver::system();
    int device = 0;
    void* context = nullptr;
    driver.check(driver.cuDeviceGet(&device, 0), "find GPU 0");
    driver.check(driver.cuDevicePrimaryCtxRetain(&context, device), "open GPU 0");
    return {driver, context};
}

/// Makes a call that the library's table lacks. The arguments must have exactly the types of its parameters.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
    const auto& driver = detail::cuda::Driver::system();
    driver.check(reinterpret_cast<int (*)(Arguments...)>(driver.resolve(name))(arguments...), name);
}

using DriverHandle = std::unique_ptr<void, int (*)(void*)>;

inline DriverHandle own(void* handle, const char* destroy) {
    return {handle, reinterpret_cast<int (*)(void*)>(detail::cuda::Driver::system().resolve(destroy))};
}

/// Unless it is `blocking`, and like PyTorch's streams, it does not wait for the default stream, so work queued on the
/// wrong one shows.
class GpuStream {
public:
    explicit GpuStream(bool blocking = false) {
        const auto guard = enter_gpu();
        void* stream = nullptr;
        call_driver("cuStreamCreate", &stream, blocking ? 0U : unsigned{detail::cuda::cu::kStreamNonBlocking});
        stream_ = own(stream, "cuStreamDestroy");
    }

    [[nodiscard]] Stream get() const { return stream_.get(); }

private:
    DriverHandle stream_ = {nullptr, nullptr};
};

/// What `record` queues on a stream, captured in the strictest mode and not yet run.
class Graph {
public:
    Graph(Stream stream, const std::function<void()>& record) {
        constexpr int kGlobalMode = 0;
        const auto guard = enter_gpu();
        call_driver("cuStreamBeginCapture", stream, kGlobalMode);
        try {
            record();
        } catch (...) {
            end_capture(stream);
            throw;
        }
        const DriverHandle graph = end_capture(stream);
        void* executable = nullptr;
        call_driver("cuGraphInstantiateWithFlags", &executable, graph.get(), 0ULL);
        executable_ = own(executable, "cuGraphExecDestroy");
    }

    void launch(Stream stream) const {
        const auto guard = enter_gpu();
        call_driver("cuGraphLaunch", executable_.get(), stream);
    }

private:
    static DriverHandle end_capture(Stream stream) {
        void* graph = nullptr;
        call_driver("cuStreamEndCapture", stream, &graph);
        return own(graph, "cuGraphDestroy");
    }

    DriverHandle executable_ = {nullptr, nullptr};
};

}  // namespace kiln::test
