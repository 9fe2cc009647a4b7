// A stand-in for libcuda.so.1 with one GPU, at first an sm_80. Its memory is the host's, and its kernels do nothing.
// Like the real one, it refuses calls from a thread with no context, and from a process forked after cuInit.
#include "cuda/driver.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>

namespace {

namespace cu = kiln::detail::cuda::cu;
using Address = unsigned long long;

constexpr int kErrorInvalidValue = 1;
constexpr int kErrorInvalidContext = 201;
constexpr int kErrorInvalidHandle = 400;
constexpr std::size_t kMemoryBytes = std::size_t{1} << 30;
constexpr std::size_t kModuleBytes = 1 << 20;

struct Gpu {
    std::atomic<int> initialised_by = 0;
    std::atomic<int> compute_capability = 80;
    std::atomic<int> shared_bytes = 163 * 1024;
    std::atomic<int> overlapped_launches = 0;
    std::mutex mutex;
    std::map<Address, std::size_t> allocations;
    std::size_t used = 0;
    char primary = 0;         ///< A context is an address, and each function is its context's.
    std::deque<char> others;  ///< Kept when destroyed, as the address is also the ID, which is never reused.
};

// Nothing here has a destructor that runs at exit, so the static objects of a program can still call in.
Gpu& gpu = *new Gpu;
thread_local void* stack[16];
thread_local int depth = 0;

void* current() {
    return depth > 0 ? stack[depth - 1] : nullptr;
}

int started() {
    return gpu.initialised_by == getpid() ? 0 : cu::kErrorNotInitialized;
}

int in_context() {
    if (started() != 0) return started();
    return current() ? 0 : kErrorInvalidContext;
}

template <class T>
int give(T* to, std::type_identity_t<T> value, int status = in_context()) {
    if (status == 0) *to = value;
    return status;
}

void* host(Address address) {
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): as the driver's interface has it.
}

int init(unsigned /*flags*/) {
    int nobody = 0;
    gpu.initialised_by.compare_exchange_strong(nobody, getpid());
    return started();
}

int attribute(int* value, int which, int /*device*/) {
    switch (which) {
        case cu::kDeviceCapabilityMajor: return give(value, gpu.compute_capability / 10, 0);
        case cu::kDeviceCapabilityMinor: return give(value, gpu.compute_capability % 10, 0);
        case cu::kDeviceMultiprocessorCount: return give(value, 2, 0);
        case cu::kDeviceMaxSharedOptin: return give(value, gpu.shared_bytes, 0);
        default: return give(value, 0, 0);
    }
}

int push(void* context) {
    stack[depth++] = context;
    return 0;
}

int pop(void** context) {
    return depth > 0 ? give(context, stack[--depth], 0) : kErrorInvalidContext;
}

int create_context(void** context, void* /*affinities*/, int /*n_affinities*/, unsigned /*flags*/, int /*device*/) {
    const std::lock_guard lock(gpu.mutex);
    return push(*context = &gpu.others.emplace_back());
}

int allocate(Address* address, std::size_t bytes) {
    if (in_context() != 0) return in_context();
    const std::lock_guard lock(gpu.mutex);
    if (bytes > kMemoryBytes - gpu.used) return cu::kErrorOutOfMemory;
    *address = reinterpret_cast<Address>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
    std::memset(host(*address), 0, bytes);
    gpu.used += gpu.allocations[*address] = bytes;
    return 0;
}

int release(Address address) {
    if (in_context() != 0) return in_context();
    const std::lock_guard lock(gpu.mutex);
    const auto allocation = gpu.allocations.extract(address);
    if (!allocation) std::abort();
    gpu.used -= allocation.mapped();
    std::free(host(address));
    return 0;
}

int memory_info(std::size_t* available, std::size_t* total) {
    const std::lock_guard lock(gpu.mutex);
    *total = kMemoryBytes;
    return give(available, kMemoryBytes - gpu.used);
}

int copy(void* to, const void* from, std::size_t bytes) {
    std::memcpy(to, from, bytes);
    return in_context();
}

int fill(Address to, unsigned char value, std::size_t bytes, void* /*stream*/) {
    std::memset(host(to), value, bytes);
    return in_context();
}

int load_module(void** module, const void* image) {
    const std::string_view start = static_cast<const char*>(image);
    if (!start.starts_with("\177ELF") && start.find("\n.target sm_") == std::string_view::npos)
        return kErrorInvalidValue;
    const std::lock_guard lock(gpu.mutex);
    gpu.used += kModuleBytes;
    return give(module, current());
}

int launch(const kiln::detail::cuda::LaunchConfig* config, void* function, void** /*arguments*/, void** /*extra*/) {
    if (config->n_attributes != 0) ++gpu.overlapped_launches;
    if (in_context() != 0) return in_context();
    return function == current() ? 0 : kErrorInvalidHandle;
}

template <class... Parameters>
int idle(Parameters... /*unused*/) {
    return in_context();
}

template <class Function>
void* call(Function function) {
    return reinterpret_cast<void*>(+function);
}

std::map<std::string_view, void*> make_calls() {
    std::map<std::string_view, void*> calls = {
        {"cuGetErrorName", call([](int, const char**) { return kErrorInvalidValue; })},
        {"cuInit", call(init)},
        {"cuDriverGetVersion", call([](int* version) { return give(version, 13000, 0); })},
        {"cuDeviceGetCount", call([](int* count) { return give(count, 1, started()); })},
        {"cuDeviceGet", call([](int* device, int) { return give(device, 0, started()); })},
        {"cuDeviceGetName", call([](char* name, int, int) { return copy(name, "mock", 5); })},
        {"cuDeviceGetAttribute", call(attribute)},
        {"cuDeviceTotalMem", call([](std::size_t* bytes, int) { return give(bytes, kMemoryBytes); })},
        {"cuDevicePrimaryCtxRetain", call([](void** context, int) { return give(context, &gpu.primary, started()); })},
        {"cuCtxCreate", call(create_context)},
        {"cuCtxDestroy", call([](void*) { return 0; })},
        {"cuCtxGetCurrent", call([](void** context) { return give(context, current(), started()); })},
        {"cuCtxPushCurrent", call(push)},
        {"cuCtxPopCurrent", call(pop)},
        {"cuCtxGetId", call([](void* context, Address* id) { return give(id, reinterpret_cast<Address>(context)); })},
        {"cuMemAlloc", call(allocate)},
        {"cuMemFree", call(release)},
        {"cuMemGetInfo", call(memory_info)},
        {"cuMemcpyHtoDAsync",
         call([](Address to, const void* from, std::size_t bytes, void*) { return copy(host(to), from, bytes); })},
        {"cuMemcpyDtoHAsync",
         call([](void* to, Address from, std::size_t bytes, void*) { return copy(to, host(from), bytes); })},
        {"cuMemsetD8Async", call(fill)},
        {"cuModuleLoadData", call(load_module)},
        {"cuModuleGetFunction",
         call([](void** function, void* module, const char*) { return give(function, module); })},
        {"cuOccupancyMaxActiveBlocksPerMultiprocessor",
         call([](int* blocks, void*, int, std::size_t) { return give(blocks, 1); })},
        {"cuLaunchKernelEx", call(launch)},
        {"cuStreamCreate", call([](void** stream, unsigned) { return give(stream, new char); })},
        {"cuStreamDestroy", call([](void* stream) {
             delete static_cast<char*>(stream);
             return 0;
         })},
        {"cuEventElapsedTime", call([](float* milliseconds, void*, void*) { return give(milliseconds, 1.0F); })},
    };
#define KILN_IDLE(name, version, ...) calls.emplace(#name, call(idle<__VA_ARGS__>));
    KILN_DRIVER_CALLS(KILN_IDLE)
    return calls;
}

}  // namespace

extern "C" void mock_become(int compute_capability, int shared_bytes) {
    gpu.compute_capability = compute_capability;
    gpu.shared_bytes = shared_bytes;
}

extern "C" int mock_overlapped_launches() {
    return gpu.overlapped_launches;
}

// NOLINTNEXTLINE(readability-identifier-naming): the driver's name for it.
extern "C" int cuGetProcAddress_v2(const char* name, void** function, int /*version*/, std::uint64_t /*flags*/,
                                   int* /*status*/) {
    static const auto& calls = *new auto(make_calls());
    const auto found = calls.find(name);
    *function = found == calls.end() ? nullptr : found->second;
    return 0;
}
