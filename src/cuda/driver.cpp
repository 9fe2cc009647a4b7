#include "cuda/driver.hpp"

#include "base/cuda_version.hpp"
#include "base/fail.hpp"
#include "base/os.hpp"

namespace kiln::detail::cuda {
namespace {

[[noreturn]] void fail_stub() {
    fail(ErrorKind::unavailable,
         "libcuda.so.1 is the CUDA toolkit's stub, not a driver; take its 'stubs' folder out of LD_LIBRARY_PATH");
}

[[noreturn]] void fail_old(std::string_view missing) {
    fail(ErrorKind::unavailable, "the NVIDIA driver is too old (it has no {}); install release 525 or later", missing);
}

[[noreturn]] void fail_forked() {
    fail(ErrorKind::unavailable,
         "CUDA cannot be used in a process that was forked after CUDA was initialised; "
         "fork before the first use of the GPU, or start a new process (in Python, the 'spawn' method)");
}

GetProcAddress open(const std::filesystem::path& file) {
    const os::Library library(file);
    if (!library.problem().empty()) {
        fail(ErrorKind::unavailable,
             "no NVIDIA driver was found ({}); install one, or give the container access to the GPU",
             library.problem());
    }
    // The other exported names are no guide: most of them are kept for the oldest signature that they ever had.
    void* entry = library.symbol("cuGetProcAddress_v2");
    if (!entry) fail_old("cuGetProcAddress_v2");
    return reinterpret_cast<GetProcAddress>(entry);
}

}  // namespace

const Driver& Driver::system() {
    static const Driver driver(os::kIsWindows ? "nvcuda.dll" : "libcuda.so.1");
    return driver;
}

Driver::Driver(const std::filesystem::path& library) : Driver(open(library)) {}

Driver::Driver(GetProcAddress get_proc_address) : get_proc_address_(get_proc_address), process_(os::process_id()) {
#define KILN_RESOLVE(name, ...) name = reinterpret_cast<decltype(name)>(resolve(#name));
    KILN_DRIVER_CALLS(KILN_RESOLVE)
#undef KILN_RESOLVE

    switch (const int result = cuInit(0)) {
        case 0: return;
        case cu::kErrorStubLibrary: fail_stub();
        case cu::kErrorNoDevice:
            fail(ErrorKind::unavailable, "the NVIDIA driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
        default:
            fail(ErrorKind::unavailable, "the NVIDIA driver did not start: {}; check nvidia-smi{}", describe(result),
                 result == cu::kErrorNotInitialized ? ", and that this process was not forked after using CUDA" : "");
    }
}

void* Driver::resolve(const char* name) const {
    void* function = nullptr;
    int status = 0;
    // The version is fixed, because for a later one some names resolve to calls with more parameters.
    const int result = get_proc_address_(name, &function, kOldestCuda, 0, &status);
    if (result == cu::kErrorStubLibrary) fail_stub();
    if (result != 0 || !function) fail_old(name);
    return function;
}

void Driver::raise(int result, std::string_view action) const {
    refuse_if_forked();
    fail(result == cu::kErrorOutOfMemory ? ErrorKind::out_of_memory : ErrorKind::device, "cannot {}: {}", action,
         describe(result));
}

void Driver::refuse_if_forked() const {
    if (os::process_id() != process_) fail_forked();
}

std::string Driver::describe(int result) const {
    const char* name = nullptr;
    const char* text = nullptr;
    if (cuGetErrorName(result, &name) != 0 || cuGetErrorString(result, &text) != 0) {
        return fmt::format("CUDA error {}", result);
    }
    return fmt::format("{} ({})", text, name);
}

}  // namespace kiln::detail::cuda
