if(TARGET kiln_emulator)
    kiln_test(optimizer kiln_emulator)
    kiln_test_run(optimizer_gpu test_optimizer --test-suite=gpu)
endif()
