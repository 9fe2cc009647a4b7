# One program holds every target, so that what they share is compiled once. It takes only the code that parses.
file(GLOB sources CONFIGURE_DEPENDS *_target.cpp)
add_library(kiln_fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources})
add_library(kiln_fuzz_driver OBJECT EXCLUDE_FROM_ALL driver.cpp trees.cpp)
foreach(part targets driver)
    target_include_directories(kiln_fuzz_${part} PRIVATE .. ${PROJECT_SOURCE_DIR}/tools)
    target_link_libraries(kiln_fuzz_${part} PRIVATE kiln_internal)
    kiln_compile_options(kiln_fuzz_${part})
endforeach()
if(NOT CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
    return()
endif()

# Coverage of these would steer the fuzzer nowhere, and is slow to compile.
target_compile_options(kiln_fuzz_targets PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
target_compile_options(kiln_fuzz_driver PRIVATE -fno-sanitize=all)

file(GLOB borrowed CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/reference/optimizer*.cpp)
foreach(name npy files interrupts)
    list(APPEND borrowed ${PROJECT_SOURCE_DIR}/tools/cli/${name}.cpp)
endforeach()
add_executable(kiln_fuzz ${borrowed})
kiln_compile_options(kiln_fuzz)
# The linker keeps its first copy of a template, so the instrumented code goes first.
target_link_libraries(kiln_fuzz PRIVATE kiln_config kiln_ops kiln_graph kiln_io kiln_compat kiln_jit kiln_base
                                        kiln_fuzz_targets kiln_fuzz_driver)
target_link_options(kiln_fuzz PRIVATE -fsanitize=fuzzer)
