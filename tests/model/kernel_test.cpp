// A user's own kernel.
#include "cuda/driver.hpp"
#include "support/failure.hpp"
#include "support/paths.hpp"

namespace kiln::test {
namespace {

constexpr std::string_view kSource = R"(
extern "C" __global__ void number(int* values, long long count, int first) {
    const int i = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    if (i < count) values[i] = first + STEP * i + TCNN_HALF_PRECISION;
})";

TEST_CASE_TEMPLATE_DEFINE("a plain kernel runs with its defines, and its arguments are checked", On, plain) {
    const Engine engine = On::engine();
    const Kernel kernel = engine.compile(kSource, "number", {.defines = {"STEP=3"}});
    std::vector<int> values(70);
    const Buffer buffer(engine, values);
    kernel.launch({.grid = 3, .block = {8, 4}}, buffer.data<int>(), std::int64_t{70}, 10);
    kernel.launch({.grid = 0, .block = 32}, buffer.data<int>(), std::int64_t{70}, 0);
    buffer.download(values);
    for (int i = 0; i < 70; ++i) CHECK(values[i] == 11 + 3 * i);

    check_failure(ErrorKind::argument, {"takes 3 arguments", "given 1"},
                  [&] { kernel.launch({}, buffer.data<int>()); });
    check_failure(ErrorKind::argument, {"argument 2", "4 bytes", "has 8"},
                  [&] { kernel.launch({}, buffer.data<int>(), 70, 0); });
    check_failure(ErrorKind::argument, {"grid is -1"},
                  [&] { kernel.launch({.grid = -1}, buffer.data<int>(), std::int64_t{70}, 0); });
}
TEST_CASE_TEMPLATE_INVOKE(plain, OnEmulator);
KILN_ALSO_ON_GPU(plain);

TEST_CASE("a launch may take all the shared memory that the GPU has, whatever its plans take" *
          doctest::test_suite("gpu")) {
    const Engine engine = gpu_engine(75);
    const auto most = static_cast<std::size_t>(detail::Access::state(engine)->backend().gpu()->max_shared_bytes);
    const Kernel kernel = engine.compile(kSource, "number", {.defines = {"STEP=3"}});
    const Buffer buffer(engine, std::vector{0});
    const auto launch = [&](std::size_t bytes) {
        kernel.launch({.shared_bytes = bytes}, buffer.data(), std::int64_t{1}, 0);
    };
    CHECK_NOTHROW(launch(most));
    check_failure(ErrorKind::argument, {"shared memory"}, [&] { launch(most + 1); });
    engine.synchronize();
}

TEST_CASE("a kernel gives its resources, its function and its variables" * doctest::test_suite("gpu")) {
    constexpr std::string_view kCounting = R"(
__constant__ int steps[2];
__device__ int total = 100;
extern "C" __global__ void count() {
    __shared__ int turned[2];
    turned[threadIdx.x] = steps[threadIdx.x];
    __syncthreads();
    atomicAdd(&total, turned[1 - threadIdx.x]);
})";
    const Engine engine = gpu_engine();
    const detail::Backend& backend = detail::Access::state(engine)->backend();
    const Kernel kernel = engine.compile(kCounting, "count");
    const KernelVariable steps = kernel.variable("steps");
    const std::array values = {3, 4};
    REQUIRE(steps.bytes == sizeof values);
    backend.upload(steps.data, values.data(), steps.bytes, nullptr);
    kernel.launch({.block = 2});
    backend.processor()->launch(kernel.function(), {.block = {2, 1, 1}}, nullptr);
    int total = 0;
    backend.download(&total, engine.compile(kCounting, "count").variable("total").data, sizeof total, nullptr);
    CHECK(total == 114);
    check_failure(ErrorKind::argument, {"no variable 'count'"}, [&] { (void)kernel.variable("count"); });

    constexpr int kRegisterCount = 4;  // As cuda.h numbers the attributes of a function.
    int registers = 0;
    backend.processor()->in_context(
        [&] { detail::cuda::Driver::system().cuFuncGetAttribute(&registers, kRegisterCount, kernel.function()); });
    CHECK(registers > 0);
    CHECK(kernel.resources().registers == registers);
    CHECK(kernel.resources().shared_bytes == 8);
}

TEST_CASE("the cpu device refuses a kernel") {
    check_failure(ErrorKind::argument, {"needs a GPU"}, [] { (void)OnCpu::engine().compile(kSource, "number"); });
}

}  // namespace
}  // namespace kiln::test
