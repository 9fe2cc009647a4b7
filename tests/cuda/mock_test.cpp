// The device against a driver that keeps only a context stack and a few counts.
#include "base/os.hpp"
#include "cuda/device.hpp"
#include "cuda/driver.hpp"
#include "support/failure.hpp"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <map>
#include <vector>

using namespace kiln;
using namespace kiln::detail::cuda;
using kiln::test::check_failure;

namespace {

struct Mock {
    int lookup_result = 0;
    int init_result = 0;
    int launch_result = 0;
    std::string missing;

    int primary = 0;  // Contexts are the addresses of these two.
    int foreign = 0;
    std::vector<void*> stack;
    int pushes = 0;
    int modules = 0;
    void* launched_in = nullptr;
    void* freed_in = nullptr;

    [[nodiscard]] void* current() const { return stack.empty() ? nullptr : stack.back(); }
} mock;

template <class Lambda>
void* call(Lambda lambda) {
    return reinterpret_cast<void*>(+lambda);
}

template <class T>
int give(T* to, std::type_identity_t<T> value) {
    *to = value;
    return 0;
}

int unknown_error(int /*result*/, const char** /*text*/) {
    return 1;
}

template <class... Parameters>
int succeed(Parameters... /*unused*/) {
    return 0;
}

int get_proc_address(const char* name, void** function, int version, std::uint64_t /*flags*/, int* /*status*/) {
#define KILN_SUCCEED(name, version, ...) {#name, call(succeed<__VA_ARGS__>)},
    static const std::map<std::string, void*> idle = {KILN_DRIVER_CALLS(KILN_SUCCEED)};
    static const std::map<std::string, void*> active = {
        {"cuGetErrorName", call(unknown_error)},
        {"cuInit", call([](unsigned) { return mock.init_result; })},
        {"cuDeviceGetCount", call([](int* count) { return give(count, 1); })},
        {"cuDevicePrimaryCtxRetain", call([](void** context, int) { return give(context, &mock.primary); })},
        {"cuCtxGetCurrent", call([](void** context) { return give(context, mock.current()); })},
        {"cuCtxPushCurrent", call([](void* context) {
             ++mock.pushes;
             return give(&mock.stack.emplace_back(), context);
         })},
        {"cuCtxPopCurrent", call([](void**) {
             mock.stack.pop_back();
             return 0;
         })},
        {"cuModuleLoadData", call([](void**, const void*) { return give(&mock.modules, mock.modules + 1); })},
        {"cuMemAlloc", call([](unsigned long long* address, std::size_t bytes) {
             return bytes > 1000 ? cu::kErrorOutOfMemory : give(address, 256);
         })},
        {"cuMemFree", call([](unsigned long long) { return give(&mock.freed_in, mock.current()); })},
        {"cuLaunchKernelEx", call([](void*, void*, void**, void**) {
             mock.launched_in = mock.current();
             return mock.launch_result;
         })},
    };
    CHECK(version == 12000);
    *function = name == mock.missing ? nullptr : (active.contains(name) ? active : idle).at(name);
    return mock.lookup_result;
}

struct Fresh {
    Fresh() { mock = {}; }
};

struct Opened : Fresh {
    Driver driver{get_proc_address};
    Device device{driver, 0};
};

void check_unavailable(std::string_view phrase) {
    check_failure(ErrorKind::unavailable, {phrase}, [] { const Driver driver(get_proc_address); });
    mock = {};
}

}  // namespace

TEST_CASE_FIXTURE(Fresh, "each way of having no GPU has its own message") {
    check_failure(ErrorKind::unavailable, {"no NVIDIA driver"}, [] { const Driver driver("libkiln-absent.so.1"); });
    check_failure(ErrorKind::unavailable, {"too old", "525"},
                  [] { const Driver driver(detail::os::kIsWindows ? "kernel32.dll" : "libm.so.6"); });
    mock.missing = "cuCtxGetId";
    check_unavailable("too old (it has no cuCtxGetId)");
    mock.lookup_result = cu::kErrorStubLibrary;
    check_unavailable("stub");
    mock.init_result = cu::kErrorStubLibrary;
    check_unavailable("stub");
    mock.init_result = cu::kErrorNoDevice;
    check_unavailable("sees no GPU");
    mock.init_result = 803;
    check_unavailable("did not start: CUDA error 803");
}

TEST_CASE_FIXTURE(Opened, "an ordinal must name a GPU") {
    for (const int ordinal : {-1, 1}) {
        check_failure(ErrorKind::unavailable, {"no GPU " + std::to_string(ordinal), "sees 1"},
                      [&] { const Device other(driver, ordinal); });
    }
}

#ifndef _WIN32  // It has no fork.
TEST_CASE_FIXTURE(Opened, "a forked child is told why it has no GPU") {
    const pid_t child = fork();
    if (child == 0) {
        int explained = 0;
        const auto attempt = [&](const std::function<void()>& work) {
            try {
                work();
            } catch (const Error& error) {
                if (std::string_view(error.what()).find("forked") != std::string_view::npos) ++explained;
            }
        };
        mock.launch_result = cu::kErrorNotInitialized;
        attempt([&] { const Device other(driver, 0); });
        attempt([&] { device.launch(nullptr, {}, nullptr); });
        _exit(explained);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    CHECK(WEXITSTATUS(status) == 2);
}
#endif

TEST_CASE_FIXTURE(Opened, "a call runs in the device's context and restores the caller's, even when it fails") {
    REQUIRE(mock.stack.empty());
    SUBCASE("no context") {}
    SUBCASE("another context") {
        mock.stack = {&mock.foreign};
    }
    SUBCASE("the same context") {
        mock.stack = {&mock.primary};
    }
    const std::vector<void*> before = mock.stack;
    mock.pushes = 0;
    device.launch(nullptr, {}, nullptr);
    CHECK(mock.launched_in == &mock.primary);
    CHECK(mock.pushes == (mock.current() == &mock.primary ? 0 : 1));

    mock.launch_result = 1;
    check_failure(ErrorKind::device, {"2048x1x1 threads"}, [&] {
        device.launch(nullptr, {.block = {2048, 1, 1}}, nullptr);
    });
    CHECK(mock.stack == before);
}

TEST_CASE_FIXTURE(Opened, "without an ordinal, the caller's context is adopted, and memory outlives its device") {
    mock.stack = {&mock.foreign};
    std::shared_ptr<void> memory = Device(driver, std::nullopt).allocate(8);
    mock.stack.clear();
    CHECK(mock.freed_in == nullptr);
    memory.reset();
    CHECK(mock.freed_in == &mock.foreign);
}

TEST_CASE_FIXTURE(Opened, "running out of memory has its own kind") {
    check_failure(ErrorKind::out_of_memory, {"1001 bytes"}, [&] { (void)device.allocate(1001); });
}

TEST_CASE_FIXTURE(Opened, "equal images load once in a context") {
    (void)device.load("one image", "a");
    (void)Device(driver, 0).load("one image", "b");
    CHECK(mock.modules == 1);
    (void)device.load("another image", "a");
    CHECK(mock.modules == 2);
}
