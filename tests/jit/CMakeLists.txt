kiln_test(jit kiln_jit kiln_base)

add_executable(jit_probe probe/main.cpp)
target_link_libraries(jit_probe PRIVATE kiln_jit kiln_base)
kiln_compile_options(jit_probe)
add_dependencies(test_jit jit_probe)

add_subdirectory(headers)
add_subdirectory(toolkit)
