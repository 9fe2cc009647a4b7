kiln_pytest(examples)

if(TARGET kiln_emulator)
    kiln_test(tracer kiln_emulator kiln_embed_sphere_tracer kiln_embed_nerf kiln_embed_radiance_cache
              kiln_pictures)
    target_include_directories(test_tracer PRIVATE ${PROJECT_SOURCE_DIR}/examples)
endif()
