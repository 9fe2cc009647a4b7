// A program of its own, so that CTest reports it as skipped where NVIDIA's headers are missing.
#include "jit/fixture.hpp"
#include "support/skip.hpp"

using namespace kiln::test;

TEST_CASE_FIXTURE(Workshop, "NVIDIA's own headers can be included") {
#ifdef KILN_CUDA_FP16_FOLDER
    const fs::path include = KILN_CUDA_FP16_FOLDER;
    request.include_dirs = {include};
    request.source = "#include <cuda_fp16.h>\n__global__ void twice(__half2* p) { *p = __hadd2(*p, *p); }\n";
    // A whole toolkit also has CUB, whose hundreds of headers all go into the key.
    if (fs::exists(include / "cccl/cub")) {
        request.include_dirs.push_back(include / "cccl");
        request.source += R"(#include <cub/block/block_reduce.cuh>
            __global__ void sum(float* p) { *p = cub::BlockReduce<float, 64>().Sum(p[threadIdx.x]); })";
    }
    CHECK_FALSE(build().kernels.empty());
    CHECK(build().cached);
#else
    skip_run("cuda_fp16.h was not found when the tests were built");
#endif
}
