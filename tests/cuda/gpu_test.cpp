#include "cuda/device.hpp"
#include "jit/compiler.hpp"
#include "support/cuda_graph.hpp"
#include "support/failure.hpp"
#include "support/skip.hpp"
#include "support/temp_dir.hpp"

#include <future>
#include <numeric>
#include <vector>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;

namespace {

// Passes each value through the far end of the dynamic shared memory, so that all of it must be there.
constexpr const char* kSource = R"(
    extern "C" __global__ void add(int* values, int amount, int shared_ints) {
        __shared__ volatile int fixed[256];
        extern __shared__ volatile int dynamic[];
        const int i = blockIdx.x * blockDim.x + threadIdx.x;
        fixed[threadIdx.x] = amount;
        dynamic[shared_ints - 1 - threadIdx.x] = values[i];
        values[i] = dynamic[shared_ints - 1 - threadIdx.x] + fixed[threadIdx.x];
    })";

cuda::Device open_gpu() {
    try {
        return cuda::Device(0);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::unavailable) throw;
        skip_run(error.what());
    }
}

void* current_context() {
    void* context = nullptr;
    call_driver("cuCtxGetCurrent", &context);
    return context;
}

struct Gpu {
    static constexpr unsigned kBlocks = 5;
    static constexpr unsigned kThreads = 256;
    static constexpr std::size_t kCount = std::size_t{kBlocks} * kThreads;
    static constexpr std::size_t kBytes = kCount * sizeof(int);

    cuda::Device device = open_gpu();
    TempDir cache;
    std::string image = build("sm_" + std::to_string(device.properties().compute_capability));
    cuda::Function kernel = device.load(image, "add");
    int shared_bytes = device.properties().max_shared_bytes - 1024;
    GpuStream stream;
    std::shared_ptr<void> values = device.allocate(kBytes);

    Gpu() { device.upload(values.get(), counting_from(0).data(), kBytes, stream.get()); }

    [[nodiscard]] std::string build(const std::string& arch) const {
        return jit::Compiler({.cache_dir = cache.path()})
            .build({.name = "add.cu", .source = kSource, .arch = arch},
                   {.driver_version = device.properties().driver_version})
            .image;
    }

    static std::vector<int> counting_from(int first) {
        std::vector<int> numbers(kCount);
        std::iota(numbers.begin(), numbers.end(), first);
        return numbers;
    }

    void add(int amount) const {
        void* pointer = values.get();
        int shared_ints = shared_bytes / 4;
        std::array<void*, 3> arguments = {&pointer, &amount, &shared_ints};
        device.launch(kernel, {{kBlocks, 1, 1}, {kThreads, 1, 1}, static_cast<unsigned>(shared_bytes), stream.get()},
                      arguments.data());
    }

    [[nodiscard]] bool has_added(int total) const {
        std::vector<int> host(kCount);
        device.download(host.data(), values.get(), kBytes, stream.get());
        return host == counting_from(total);
    }
};

}  // namespace

TEST_SUITE_BEGIN("gpu");

TEST_CASE_FIXTURE(Gpu, "a kernel loads, and runs with all the shared memory") {
    CHECK(device.properties().sm_count > 0);
    CHECK(device.properties().memory_bytes > kBytes);
    CHECK(device.properties().driver_version >= 12000);
    CHECK(device.load(image, "add") == kernel);
    CHECK(device.blocks_per_sm(kernel, kThreads, shared_bytes) == 1);
    CHECK(device.blocks_per_sm(kernel, kThreads, 0) > 1);
    CHECK(device.time([&] { add(3); }, stream.get()) > 0);
    CHECK(has_added(3));
}

TEST_CASE_FIXTURE(Gpu, "a thread with no context can work, and still has none") {
    const auto work = [&] {
        const std::shared_ptr<void> scratch = device.allocate(16);
        add(4);
        return has_added(4) && current_context() == nullptr;
    };
    CHECK(std::async(std::launch::async, work).get());
}

TEST_CASE_FIXTURE(Gpu, "the caller's own context stays current") {
    void* own_context = nullptr;
    // At version 12000, cuCtxCreate takes a list of affinities.
    call_driver("cuCtxCreate", &own_context, static_cast<void*>(nullptr), 0, 0U, 0);
    const DriverHandle owner = own(own_context, "cuCtxDestroy");
    add(5);
    CHECK(has_added(5));
    CHECK(current_context() == own_context);
    CHECK(cuda::Device(std::nullopt).load(image, "add") != kernel);
}

TEST_CASE_FIXTURE(Gpu, "failures leave the device usable") {
    check_failure(ErrorKind::out_of_memory, {"bytes"},
                  [&] { (void)device.allocate(2 * device.properties().memory_bytes); });
    check_failure(ErrorKind::argument, {"'absent'"}, [&] { (void)device.load(image, "absent"); });
    check_failure(ErrorKind::unavailable, {"no GPU 9999"}, [] { const cuda::Device absent(9999); });
    shared_bytes += 4096;
    check_failure(ErrorKind::device, {"shared memory"}, [&] { add(1); });
    shared_bytes -= 4096;
    add(6);
    CHECK(has_added(6));
}

TEST_CASE_FIXTURE(Gpu, "a launch can be captured, and a refused wait does not spoil the capture") {
    CHECK_FALSE(device.is_capturing(stream.get()));
    const Graph graph(stream.get(), [&] {
        CHECK(device.is_capturing(stream.get()));
        check_failure(ErrorKind::argument, {"captured"}, [&] { (void)has_added(0); });
        add(7);
    });
    CHECK(has_added(0));
    graph.launch(stream.get());
    graph.launch(stream.get());
    CHECK(has_added(14));
}

TEST_CASE_FIXTURE(Gpu, "memory may come and go during a capture") {
    const Graph graph(stream.get(), [&] {
        device.allocate(16).reset();
        add(8);
    });
    graph.launch(stream.get());
    CHECK(has_added(8));
}

TEST_SUITE_END();
