include(../../support/cuda_header.cmake)
kiln_test(jit_headers)
kiln_use_cuda_header(test_jit_headers nvrtc.h KILN_HAS_NVRTC_H)
