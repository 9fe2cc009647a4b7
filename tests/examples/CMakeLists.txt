kiln_pytest(examples)

if(TARGET kiln_emulator)
    kiln_test(tracer kiln_emulator kiln_embed_sphere_tracer)
    target_include_directories(test_tracer PRIVATE ${PROJECT_SOURCE_DIR}/examples)
endif()
