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
    CHECK((kiln::test::kSameCall<GetProcAddress, PFN_cuGetProcAddress_v12000>));
#define KILN_COMPARE(name, version, ...) \
    CHECK_MESSAGE((kiln::test::kSameCall<Ours_##name, PFN_##name##_v##version>), #name);
    KILN_DRIVER_CALLS(KILN_COMPARE)
}

TEST_CASE("the constants match cuda.h") {
    CHECK(cu::kErrorOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
    CHECK(cu::kErrorNotInitialized == CUDA_ERROR_NOT_INITIALIZED);
    CHECK(cu::kErrorStubLibrary == CUDA_ERROR_STUB_LIBRARY);
    CHECK(cu::kErrorNoDevice == CUDA_ERROR_NO_DEVICE);
    CHECK(cu::kErrorInvalidValue == CUDA_ERROR_INVALID_VALUE);
    CHECK(cu::kErrorNotFound == CUDA_ERROR_NOT_FOUND);
    CHECK(cu::kDeviceMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    CHECK(cu::kDeviceCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    CHECK(cu::kDeviceCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    CHECK(cu::kDeviceMaxSharedOptin == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    CHECK(cu::kFunctionStaticShared == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    CHECK(cu::kFunctionMaxDynamicShared == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    CHECK(cu::kLaunchMayOverlap == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
    CHECK(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
    CHECK(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
    CHECK(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
    CHECK(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
    CHECK(offsetof(LaunchConfig, n_attributes) == offsetof(CUlaunchConfig, numAttrs));
    CHECK(cu::kCaptureStatusNone == CU_STREAM_CAPTURE_STATUS_NONE);
    CHECK(cu::kCaptureModeRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
}
#else
TEST_CASE("the driver table matches cudaTypedefs.h") {
    kiln::test::skip_run("cudaTypedefs.h was not found when the tests were built");
}
#endif
