add_library(kiln_test_main OBJECT support/main.cpp)
target_link_libraries(kiln_test_main PUBLIC kiln_doctest kiln_internal)
target_include_directories(kiln_test_main PUBLIC .)
kiln_compile_options(kiln_test_main)

# Tests spend much of their time in the oracle, so it is optimised in every kind of build.
target_compile_options(kiln_reference PRIVATE -O3)
target_compile_options(kiln_ops PRIVATE -O2)

# Windows has no emulator. doctest counts these cases as skipped.
set(cases_left_out "")
if(WIN32)
    set(names "*emulator*" "*fault*fail*the check*" "the check fails if*" "a loss that is a tenth too large*"
              "the device bins scattered rows*" "without its marks*" "bad calls name their cause")
    list(JOIN names , names)
    set(cases_left_out --test-case-exclude=${names})
endif()

function(kiln_test_program name sources)
    add_executable(test_${name} ${sources})
    target_link_libraries(test_${name} PRIVATE kiln_test_main ${ARGN})
    kiln_compile_options(test_${name})
    kiln_test_run(${name} test_${name} --test-suite-exclude=gpu ${cases_left_out})
    if(kiln_emulator IN_LIST ARGN)
        set_tests_properties(${name} PROPERTIES COST 100)
    endif()
endfunction()

# Builds test_NAME from the sources in the calling folder. Tests find their data from the repository's root.
function(kiln_test name)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
    kiln_test_program(${name} "${sources}" ${ARGN})
endfunction()

# Registers one run of a test program. Status 77 means that it found no GPU, which counts as skipped.
function(kiln_test_run name)
    add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
execute_process(COMMAND "${Python3_EXECUTABLE}" -c "import numpy, pytest, safetensors, PIL, msgpack"
                RESULT_VARIABLE python_is_missing ERROR_QUIET)
if(python_is_missing)
    message(STATUS "The tests in Python are disabled: they need 3.10 with the packages of tools/requirements.txt")
endif()

# Registers NAME and NAME_gpu over the calling folder's tests in Python, which find the command through KILN_CLI.
function(kiln_pytest name)
    set(pytest ${CMAKE_COMMAND} -E env KILN_CLI=$<TARGET_FILE:kiln_cli>
               "${Python3_EXECUTABLE}" -B -m pytest -p no:cacheprovider -q -rsfE ${CMAKE_CURRENT_SOURCE_DIR})
    kiln_test_run(${name} ${pytest} -m "not gpu")
    kiln_test_run(${name}_gpu ${pytest} -m gpu)
    set_tests_properties(${name}_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED.*this machine has no GPU")
    if(python_is_missing)
        set_tests_properties(${name} ${name}_gpu PROPERTIES DISABLED ON)
    endif()
endfunction()

# A folder of tests needs no CMakeLists.txt if it is one program over the library and the emulator.
function(kiln_plain_test name)
    file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
    if(NOT sources MATCHES "_test[.]cpp" OR NOT TARGET kiln_emulator)
        return()
    endif()
    kiln_test_program(${name} "${sources}" kiln_emulator)
    foreach(source ${sources})
        file(STRINGS ${source} on_gpu REGEX "\"gpu\"|KILN_ALSO_ON_GPU")
        if(on_gpu)
            kiln_test_run(${name}_gpu test_${name} --test-suite=gpu)
            return()
        endif()
    endforeach()
endfunction()

add_subdirectory(emulator)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders emulator)
foreach(folder ${folders})
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
        add_subdirectory(${folder})
    else()
        kiln_plain_test(${folder})
    endif()
endforeach()
