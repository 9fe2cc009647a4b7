add_library(kiln_test_main OBJECT support/main.cpp)
target_link_libraries(kiln_test_main PUBLIC doctest::doctest kiln_internal)
target_include_directories(kiln_test_main PUBLIC .)
kiln_compile_options(kiln_test_main)

# Tests spend much of their time in the oracle, so it is optimised in every kind of build.
target_compile_options(kiln_reference PRIVATE -O3)

# Builds test_NAME from the sources in the calling folder. Tests find their data from the repository's root.
function(kiln_test name)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
    add_executable(test_${name} ${sources})
    target_link_libraries(test_${name} PRIVATE kiln_test_main ${ARGN})
    kiln_compile_options(test_${name})
    kiln_test_run(${name} test_${name} --test-suite-exclude=gpu)
endfunction()

# Registers one run of a test program. Status 77 means that it found no GPU, which counts as skipped.
function(kiln_test_run name)
    add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list_file ${folders})
    cmake_path(GET list_file PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
