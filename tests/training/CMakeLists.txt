if(TARGET kiln_emulator)
    kiln_test(training kiln_emulator)
    kiln_test_run(training_gpu test_training --test-suite=gpu)
endif()
