kiln_test(cuda kiln_cuda kiln_jit kiln_base)
kiln_test_run(cuda_gpu test_cuda --test-suite=gpu)

add_subdirectory(headers)
