add_library(kiln_pictures STATIC stb.cpp)
target_link_libraries(kiln_pictures PUBLIC kiln_stb)

# The command carries the text of its sampling kernels, for NVRTC.
set(sampling ${CMAKE_CURRENT_BINARY_DIR}/generated/sampling.inc)
add_custom_command(OUTPUT ${sampling}
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/cli -DOUTPUT=${sampling}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS cli/sampling.cuh ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    VERBATIM)
add_custom_target(kiln_sampling DEPENDS ${sampling})

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(kiln_cli ${sources})
add_dependencies(kiln_cli kiln_sampling)
set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln)
target_include_directories(kiln_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(kiln_cli PRIVATE kiln::kiln kiln_pictures kiln_cli11 kiln_fmt kiln_json Threads::Threads)
kiln_compile_options(kiln_cli)

add_executable(test_picture test_picture.cpp)
target_link_libraries(test_picture PRIVATE kiln_pictures)
kiln_compile_options(test_picture)
