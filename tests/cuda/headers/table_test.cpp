#include "cuda/driver.hpp"
#include "support/abi.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>

#ifdef KILN_HAS_CUDA_H
namespace {

using namespace kiln::detail::cuda;

// Declared before cuda.h, whose macros rename the table's members.
#define KILN_ALIAS(name, ...) using Ours_##name = decltype(Driver::name);
KILN_DRIVER_CALLS(KILN_ALIAS)

}  // namespace

#include <cudaTypedefs.h>

TEST_CASE("the driver table matches cudaTypedefs.h") {
    CHECK((kiln::test::same_call<GetProcAddress, PFN_cuGetProcAddress_v12000>));
#define KILN_COMPARE(name, version, ...) \
    CHECK_MESSAGE((kiln::test::same_call<Ours_##name, PFN_##name##_v##version>), #name);
    KILN_DRIVER_CALLS(KILN_COMPARE)
}

TEST_CASE("the constants match cuda.h") {
    CHECK(cu::error_out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
    CHECK(cu::error_not_initialized == CUDA_ERROR_NOT_INITIALIZED);
    CHECK(cu::error_stub_library == CUDA_ERROR_STUB_LIBRARY);
    CHECK(cu::error_no_device == CUDA_ERROR_NO_DEVICE);
    CHECK(cu::error_not_found == CUDA_ERROR_NOT_FOUND);
    CHECK(cu::device_multiprocessor_count == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    CHECK(cu::device_capability_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    CHECK(cu::device_capability_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    CHECK(cu::device_max_shared_optin == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    CHECK(cu::function_static_shared == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    CHECK(cu::function_max_dynamic_shared == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    CHECK(cu::launch_may_overlap == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
    CHECK(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
    CHECK(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
    CHECK(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
    CHECK(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
    CHECK(offsetof(LaunchConfig, n_attributes) == offsetof(CUlaunchConfig, numAttrs));
    CHECK(cu::capture_status_none == CU_STREAM_CAPTURE_STATUS_NONE);
    CHECK(cu::capture_mode_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
}
#else
TEST_CASE("the driver table matches cudaTypedefs.h") {
    kiln::test::skip_run("cudaTypedefs.h was not found when the tests were built");
}
#endif
