include(../../support/cuda_header.cmake)
kiln_test(cuda_headers)
kiln_use_cuda_header(test_cuda_headers cudaTypedefs.h KILN_HAS_CUDA_H)
