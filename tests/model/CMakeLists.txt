if(TARGET kiln_emulator)
    kiln_test(model kiln_emulator)
    kiln_test_run(model_gpu test_model --test-suite=gpu)
endif()
