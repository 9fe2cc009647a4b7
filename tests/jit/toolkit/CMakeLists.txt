include(../../support/cuda_header.cmake)
kiln_test(jit_toolkit kiln_jit kiln_base)
kiln_use_cuda_header(test_jit_toolkit cuda_fp16.h KILN_CUDA_FP16_FOLDER)
