if(WIN32)
    message(STATUS "The tests on a mock of libcuda.so are left out")
    return()
endif()

kiln_test(guest kiln)
kiln_test_run(guest_gpu test_guest --test-suite=gpu)

# It answers to the driver's name only in a process that has loaded it by its own.
add_library(mock_driver MODULE mock/driver.cpp)
set_target_properties(mock_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_options(mock_driver PRIVATE LINKER:-soname,libcuda.so.1)
target_include_directories(mock_driver PRIVATE ${PROJECT_SOURCE_DIR}/src)
kiln_compile_options(mock_driver)

add_executable(guest_probe probe/main.cpp)
target_link_libraries(guest_probe PRIVATE kiln::kiln)
kiln_compile_options(guest_probe)
add_dependencies(test_guest guest_probe mock_driver)
