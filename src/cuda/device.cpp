#include "cuda/device.hpp"

#include "base/allocator.hpp"
#include "base/digest.hpp"
#include "base/fail.hpp"
#include "cuda/driver.hpp"

#include <bit>
#include <map>
#include <mutex>
#include <utility>

namespace kiln::detail::cuda {
namespace {

/// For a scope, lets this thread allocate, free, load and wait without spoiling a graph capture on another stream.
class RelaxedCapture {
public:
    explicit RelaxedCapture(const Driver& driver) : driver_(driver) {
        driver_.cuThreadExchangeStreamCaptureMode(&mode_);
    }

    RelaxedCapture(const RelaxedCapture&) = delete;
    RelaxedCapture& operator=(const RelaxedCapture&) = delete;
    ~RelaxedCapture() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }

private:
    const Driver& driver_;
    int mode_ = cu::kCaptureModeRelaxed;
};

unsigned long long address_of(const void* device_memory) {
    return reinterpret_cast<std::uintptr_t>(device_memory);
}

// Like the CUDA runtime, kiln never releases a primary context: that could unload modules that a graph still needs.
void* choose_context(const Driver& driver, std::optional<int> ordinal) {
    driver.refuse_if_forked();
    void* context = nullptr;
    if (!ordinal) driver.check(driver.cuCtxGetCurrent(&context), "query the current context");
    if (context) return context;

    const int index = ordinal.value_or(0);
    int count = 0;
    driver.check(driver.cuDeviceGetCount(&count), "count the GPUs");
    if (index < 0 || index >= count) {
        fail(ErrorKind::unavailable,
             "there is no GPU {}: the driver sees {}, numbered from 0; check CUDA_VISIBLE_DEVICES", index, count);
    }
    int device = 0;
    const std::string action = fmt::format("open GPU {}", index);
    driver.check(driver.cuDeviceGet(&device, index), action);
    driver.check(driver.cuDevicePrimaryCtxRetain(&context, device), action);
    return context;
}

Properties current_properties(const Driver& driver) {
    constexpr std::string_view kAction = "query the GPU";
    int device = 0;
    driver.check(driver.cuCtxGetDevice(&device), kAction);
    const auto attribute = [&](int which) {
        int value = 0;
        driver.check(driver.cuDeviceGetAttribute(&value, which, device), kAction);
        return value;
    };
    std::array<char, 256> name = {};
    driver.check(driver.cuDeviceGetName(name.data(), static_cast<int>(name.size()) - 1, device), kAction);

    Properties properties;
    properties.name = name.data();
    properties.compute_capability = 10 * attribute(cu::kDeviceCapabilityMajor) + attribute(cu::kDeviceCapabilityMinor);
    properties.sm_count = attribute(cu::kDeviceMultiprocessorCount);
    properties.max_shared_bytes = attribute(cu::kDeviceMaxSharedOptin);
    driver.check(driver.cuDeviceTotalMem(&properties.memory_bytes, device), kAction);
    driver.check(driver.cuDriverGetVersion(&properties.driver_version), kAction);
    return properties;
}

// Modules are never unloaded, so devices on one context share them. A context's ID, unlike its address, is not reused.
void* load_module(const Driver& driver, void* context, const std::string& image) {
    struct Loaded {
        std::mutex mutex;
        std::map<std::pair<unsigned long long, std::string>, void*> modules;
    };
    static Loaded& loaded = *new Loaded;  // Never destroyed, so that static destructors may still load.

    std::pair key(0ULL, digest(image));
    driver.check(driver.cuCtxGetId(context, &key.first), "identify the GPU's context");
    const std::lock_guard lock(loaded.mutex);
    if (const auto found = loaded.modules.find(key); found != loaded.modules.end()) return found->second;
    void* module = nullptr;
    driver.check(driver.cuModuleLoadData(&module, image.c_str()), "load compiled code onto the GPU");
    return loaded.modules[key] = module;
}

std::unique_ptr<void, int (*)(void*)> make_event(const Driver& driver) {
    void* event = nullptr;
    driver.check(driver.cuEventCreate(&event, 0), "create an event");
    return {event, driver.cuEventDestroy};
}

}  // namespace

struct Device::State {
    const Driver& driver;
    void* context;
    Allocator allocator;
    Properties properties;
    Stream own_stream = nullptr;

    [[nodiscard]] ContextGuard enter() const { return {driver, context}; }

    [[nodiscard]] void* allocate(std::size_t bytes) const {
        const ContextGuard guard = enter();
        const RelaxedCapture relaxed(driver);
        if (allocator.allocate) return allocate_from(allocator, bytes);
        unsigned long long address = 0;
        if (const int result = driver.cuMemAlloc(&address, bytes); result != 0) {
            driver.raise(result, fmt::format("allocate {} bytes on {}, which has {} in all", bytes, properties.name,
                                             properties.memory_bytes));
        }
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers.
        return reinterpret_cast<void*>(address);
    }

    template <class Release>
    void give_back(const Release& release) const noexcept {
        try {
            driver.refuse_if_forked();
            const ContextGuard guard = enter();
            const RelaxedCapture relaxed(driver);
            release();
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the context is gone, and all that it held with it.
        }
    }

    void free(void* memory, std::size_t bytes) const noexcept {
        give_back([&] {
            if (allocator.free) return allocator.free(memory, bytes);
            driver.cuMemFree(address_of(memory));
        });
    }
};

Device::Device(std::optional<int> ordinal, Allocator allocator)
    : Device(Driver::system(), ordinal, std::move(allocator)) {}

Device::Device(const Driver& driver, std::optional<int> ordinal, Allocator allocator)
    : state_(std::make_shared<State>(State{driver, choose_context(driver, ordinal), std::move(allocator), {}})) {
    const ContextGuard guard = state_->enter();
    state_->properties = current_properties(driver);
    const RelaxedCapture relaxed(driver);
    driver.check(driver.cuStreamCreate(&state_->own_stream, cu::kStreamNonBlocking), "create a stream");
}

Device::~Device() {
    state_->give_back([&] { state_->driver.cuStreamDestroy(state_->own_stream); });
}

Stream Device::own_stream() const {
    return state_->own_stream;
}

const Properties& Device::properties() const {
    return state_->properties;
}

std::shared_ptr<void> Device::allocate(std::size_t bytes) const {
    if (bytes == 0) return nullptr;
    return {state_->allocate(bytes), [state = state_, bytes](void* memory) { state->free(memory, bytes); }};
}

void Device::upload(void* device, const void* host, std::size_t bytes, Stream stream) const {
    if (bytes == 0) return;
    const ContextGuard guard = state_->enter();
    refuse_capture(stream);
    const RelaxedCapture relaxed(state_->driver);
    state_->driver.check(state_->driver.cuMemcpyHtoDAsync(address_of(device), host, bytes, stream), "copy to the GPU");
    synchronize(stream);
}

void Device::download(void* host, const void* device, std::size_t bytes, Stream stream) const {
    if (bytes == 0) return;
    const ContextGuard guard = state_->enter();
    refuse_capture(stream);
    const RelaxedCapture relaxed(state_->driver);
    state_->driver.check(state_->driver.cuMemcpyDtoHAsync(host, address_of(device), bytes, stream),
                         "copy from the GPU");
    synchronize(stream);
}

void Device::clear(void* device, std::size_t bytes, Stream stream) const {
    if (bytes == 0) return;
    const ContextGuard guard = state_->enter();
    const RelaxedCapture relaxed(state_->driver);
    state_->driver.check(state_->driver.cuMemsetD8Async(address_of(device), 0, bytes, stream),
                         "clear memory on the GPU");
}

Function Device::load(const std::string& image, const std::string& entry) const {
    const Driver& driver = state_->driver;
    const ContextGuard guard = state_->enter();
    const RelaxedCapture relaxed(driver);
    Function function = nullptr;
    const int result =
        driver.cuModuleGetFunction(&function, load_module(driver, state_->context, image), entry.c_str());
    if (result == cu::kErrorNotFound) {
        fail(ErrorKind::argument, "there is no kernel '{}'; it must be declared extern \"C\" __global__", entry);
    }
    const std::string action = fmt::format("load kernel '{}'", entry);
    driver.check(result, action);

    int static_bytes = 0;
    driver.check(driver.cuFuncGetAttribute(&static_bytes, cu::kFunctionStaticShared, function), action);
    const int dynamic_bytes = properties().max_shared_bytes - static_bytes;
    driver.check(driver.cuFuncSetAttribute(function, cu::kFunctionMaxDynamicShared, dynamic_bytes), action);
    return function;
}

KernelVariable Device::variable(Function function, const std::string& name) const {
    const Driver& driver = state_->driver;
    const ContextGuard guard = state_->enter();
    const RelaxedCapture relaxed(driver);
    const std::string action = fmt::format("find variable '{}'", name);
    void* module = nullptr;
    driver.check(driver.cuFuncGetModule(&module, function), action);
    unsigned long long address = 0;
    std::size_t bytes = 0;
    const int result = driver.cuModuleGetGlobal(&address, &bytes, module, name.c_str());
    if (result == cu::kErrorNotFound || result == cu::kErrorInvalidValue) {  // The second is for a kernel's name.
        fail(ErrorKind::argument,
             "there is no variable '{}'; it must be declared __device__ or __constant__, outside any namespace", name);
    }
    driver.check(result, action);
    return {std::bit_cast<void*>(address), bytes};
}

int Device::blocks_per_sm(Function function, int threads, int shared_bytes) const {
    const ContextGuard guard = state_->enter();
    int blocks = 0;
    state_->driver.check(state_->driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                             &blocks, function, threads, static_cast<std::size_t>(shared_bytes)),
                         "query a kernel's occupancy");
    return blocks;
}

void Device::launch(Function function, const Launch& launch, void** arguments) const {
    // Before this driver, a graph cannot capture launches that overlap.
    constexpr int kOverlapsInGraphs = 12030;
    const auto& [grid, block, shared_bytes, stream, awaits_previous_launch] = launch;
    const LaunchAttribute overlap{cu::kLaunchMayOverlap, {1}};
    const bool overlaps = awaits_previous_launch && properties().driver_version >= kOverlapsInGraphs;
    LaunchConfig config{grid, block, shared_bytes, stream, &overlap, overlaps ? 1U : 0U};
    const ContextGuard guard = state_->enter();
    const int result = state_->driver.cuLaunchKernelEx(&config, function, arguments, nullptr);
    if (result == 0) return;
    state_->driver.raise(
        result, fmt::format("launch {}x{}x{} blocks of {}x{}x{} threads with {} bytes of shared memory", grid[0],
                            grid[1], grid[2], block[0], block[1], block[2], shared_bytes));
}

void Device::in_context(const std::function<void()>& work) const {
    const ContextGuard guard = state_->enter();
    work();
}

bool Device::is_capturing(Stream stream) const {
    const ContextGuard guard = state_->enter();
    int status = cu::kCaptureStatusNone;
    state_->driver.check(state_->driver.cuStreamIsCapturing(stream, &status), "query a stream");
    return status != cu::kCaptureStatusNone;
}

void Device::refuse_capture(Stream stream) const {
    if (is_capturing(stream)) fail(ErrorKind::argument, "cannot wait for a stream while it is captured into a graph");
}

void Device::synchronize(Stream stream) const {
    const ContextGuard guard = state_->enter();
    refuse_capture(stream);
    const RelaxedCapture relaxed(state_->driver);
    state_->driver.check(state_->driver.cuStreamSynchronize(stream), "finish the work queued on the GPU");
}

double Device::time(const std::function<void()>& work, Stream stream) const {
    constexpr std::string_view kAction = "time work on the GPU";
    const Driver& driver = state_->driver;
    const ContextGuard guard = state_->enter();
    refuse_capture(stream);
    const auto start = make_event(driver);
    const auto stop = make_event(driver);
    driver.check(driver.cuEventRecord(start.get(), stream), kAction);
    work();
    driver.check(driver.cuEventRecord(stop.get(), stream), kAction);
    const RelaxedCapture relaxed(driver);
    driver.check(driver.cuEventSynchronize(stop.get()), kAction);
    float milliseconds = 0;
    driver.check(driver.cuEventElapsedTime(&milliseconds, start.get(), stop.get()), kAction);
    return milliseconds / 1000.0;
}

}  // namespace kiln::detail::cuda
