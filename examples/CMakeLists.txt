function(kiln_example name)
    add_executable(example_${name} ${name}.cpp)
    target_link_libraries(example_${name} PRIVATE kiln::kiln ${ARGN})
    kiln_compile_options(example_${name})
endfunction()

kiln_example(infer)
kiln_example(train)
