// The CUDA driver, opened at run time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

// The calls that kiln makes: name, the CUDA version of the signature, parameters. Each returns a `CUresult`.
// Handles are `void*` and enumerations `int`. A test compares them with cudaTypedefs.h.
#define KILN_DRIVER_CALLS(X)                                                            \
    X(cuGetErrorName, 6000, int, const char**)                                          \
    X(cuGetErrorString, 6000, int, const char**)                                        \
    X(cuInit, 2000, unsigned)                                                           \
    X(cuDriverGetVersion, 2020, int*)                                                   \
    X(cuDeviceGetCount, 2000, int*)                                                     \
    X(cuDeviceGet, 2000, int*, int)                                                     \
    X(cuDeviceGetName, 2000, char*, int, int)                                           \
    X(cuDeviceGetAttribute, 2000, int*, int, int)                                       \
    X(cuDeviceTotalMem, 3020, std::size_t*, int)                                        \
    X(cuDevicePrimaryCtxRetain, 7000, void**, int)                                      \
    X(cuCtxGetCurrent, 4000, void**)                                                    \
    X(cuCtxPushCurrent, 4000, void*)                                                    \
    X(cuCtxPopCurrent, 4000, void**)                                                    \
    X(cuCtxGetDevice, 2000, int*)                                                       \
    X(cuCtxGetId, 12000, void*, unsigned long long*)                                    \
    X(cuMemAlloc, 3020, unsigned long long*, std::size_t)                               \
    X(cuMemFree, 3020, unsigned long long)                                              \
    X(cuMemcpyHtoDAsync, 3020, unsigned long long, const void*, std::size_t, void*)     \
    X(cuMemcpyDtoHAsync, 3020, void*, unsigned long long, std::size_t, void*)           \
    X(cuMemsetD8Async, 3020, unsigned long long, unsigned char, std::size_t, void*)     \
    X(cuModuleLoadData, 2000, void**, const void*)                                      \
    X(cuModuleGetFunction, 2000, void**, void*, const char*)                            \
    X(cuModuleGetGlobal, 3020, unsigned long long*, std::size_t*, void*, const char*)   \
    X(cuFuncGetModule, 11000, void**, void*)                                            \
    X(cuFuncGetAttribute, 2020, int*, int, void*)                                       \
    X(cuFuncSetAttribute, 9000, void*, int, int)                                        \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, int*, void*, int, std::size_t) \
    X(cuLaunchKernelEx, 11060, void*, void*, void**, void**)                            \
    X(cuStreamCreate, 2000, void**, unsigned)                                           \
    X(cuStreamDestroy, 4000, void*)                                                     \
    X(cuStreamIsCapturing, 10000, void*, int*)                                          \
    X(cuStreamSynchronize, 2000, void*)                                                 \
    X(cuThreadExchangeStreamCaptureMode, 10010, int*)                                   \
    X(cuEventCreate, 2000, void**, unsigned)                                            \
    X(cuEventDestroy, 4000, void*)                                                      \
    X(cuEventRecord, 2000, void*, void*)                                                \
    X(cuEventSynchronize, 2000, void*)                                                  \
    X(cuEventElapsedTime, 2000, float*, void*, void*)

namespace kiln::detail::cuda {

/// The values that kiln uses from cuda.h.
namespace cu {
constexpr int kErrorOutOfMemory = 2;
constexpr int kErrorNotInitialized = 3;
constexpr int kErrorStubLibrary = 34;
constexpr int kErrorNoDevice = 100;
constexpr int kErrorInvalidValue = 1;
constexpr int kErrorNotFound = 500;
constexpr int kDeviceMultiprocessorCount = 16;
constexpr int kDeviceCapabilityMajor = 75;
constexpr int kDeviceCapabilityMinor = 76;
constexpr int kDeviceMaxSharedOptin = 97;
constexpr int kFunctionStaticShared = 1;
constexpr int kFunctionMaxDynamicShared = 8;
constexpr int kStreamNonBlocking = 1;
constexpr int kCaptureStatusNone = 0;
constexpr int kCaptureModeRelaxed = 2;
constexpr int kLaunchMayOverlap = 6;
}  // namespace cu

/// `CUlaunchAttribute`.
struct LaunchAttribute {
    int id = 0;
    alignas(8) std::array<int, 16> value = {};
};

/// `CUlaunchConfig`.
struct LaunchConfig {
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    unsigned shared_bytes;
    void* stream;
    const LaunchAttribute* attributes;
    unsigned n_attributes;
};

using GetProcAddress = int (*)(const char* name, void** function, int version, std::uint64_t flags, int* status);

/// An initialised driver. Making one throws `ErrorKind::unavailable`, saying what is missing and how to mend it.
class Driver {
public:
    /// The machine's own. It is opened once, and never closed.
    static const Driver& system();

    explicit Driver(const std::filesystem::path& library);
    explicit Driver(GetProcAddress get_proc_address);

    /// A call by its name in cuda.h, with the signature that it has in CUDA 12.0.
    [[nodiscard]] void* resolve(const char* name) const;

    void check(int result, std::string_view action) const {
        if (result != 0) raise(result, action);
    }

    /// `action` continues "cannot".
    [[noreturn]] void raise(int result, std::string_view action) const;

    /// Throws in a process that was forked after the driver was initialised.
    void refuse_if_forked() const;

#define KILN_MEMBER(name, version, ...) int (*name)(__VA_ARGS__) = nullptr;
    KILN_DRIVER_CALLS(KILN_MEMBER)
#undef KILN_MEMBER

private:
    [[nodiscard]] std::string describe(int result) const;

    GetProcAddress get_proc_address_;
    int process_;
};

/// Makes a context current on this thread for a scope, unless it is already.
class ContextGuard {
public:
    ContextGuard(const Driver& driver, void* context) : driver_(driver) {
        void* current = nullptr;
        driver.check(driver.cuCtxGetCurrent(&current), "query the current context");
        pushed_ = current != context;
        if (pushed_) driver.check(driver.cuCtxPushCurrent(context), "make the GPU's context current");
    }

    ContextGuard(const ContextGuard&) = delete;
    ContextGuard& operator=(const ContextGuard&) = delete;

    ~ContextGuard() {
        void* popped = nullptr;
        if (pushed_) driver_.cuCtxPopCurrent(&popped);
    }

private:
    const Driver& driver_;
    bool pushed_ = false;
};

}  // namespace kiln::detail::cuda
