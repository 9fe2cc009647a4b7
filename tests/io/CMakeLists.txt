if(TARGET kiln_emulator)
    kiln_test(io kiln_emulator)
    kiln_test_run(io_gpu test_io --test-suite=gpu)
endif()
