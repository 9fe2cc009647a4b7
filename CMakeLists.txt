cmake_minimum_required(VERSION 3.22)
project(kiln VERSION 0.1.0 LANGUAGES CXX)

option(KILN_BUILD_CLI "Build the kiln command" ${PROJECT_IS_TOP_LEVEL})
option(KILN_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(KILN_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
        set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
    endif()
    set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
    set(CMAKE_CXX_EXTENSIONS OFF)
    set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()

include(cmake/dependencies.cmake)

function(kiln_compile_options target)
    target_compile_features(${target} PUBLIC cxx_std_20)
    if(NOT MSVC)
        # Grid scales must round exactly as written, so the compiler may not fuse a multiply and an add.
        target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -ffp-contract=off
                                                 $<$<BOOL:${KILN_WERROR}>:-Werror>)
    endif()
    # At -O3, GCC sees an overflow that cannot happen in fmt 9's parsing of a fill character.
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND fmt_VERSION VERSION_LESS 10)
        target_compile_options(${target} PRIVATE -Wno-stringop-overflow)
    endif()
endfunction()

# What the library's own code, and tests of it, compile against.
add_library(kiln_internal INTERFACE)
target_include_directories(kiln_internal INTERFACE include src kernels)
target_link_libraries(kiln_internal INTERFACE fmt::fmt nlohmann_json::nlohmann_json kiln_xxhash Threads::Threads
                                              ${CMAKE_DL_LIBS})

# Each folder of src/ is an object library, so that its tests link only what it may use.
add_library(kiln)
add_library(kiln::kiln ALIAS kiln)
foreach(part base config reference plan codegen jit cuda io optimizer model)
    file(GLOB sources CONFIGURE_DEPENDS src/${part}/*.cpp)
    add_library(kiln_${part} OBJECT ${sources})
    set_target_properties(kiln_${part} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_link_libraries(kiln_${part} PUBLIC kiln_internal)
    kiln_compile_options(kiln_${part})
    target_sources(kiln PRIVATE $<TARGET_OBJECTS:kiln_${part}>)
endforeach()
target_compile_definitions(kiln_model PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_include_directories(kiln PUBLIC include)
target_link_libraries(kiln PRIVATE kiln_internal)
kiln_compile_options(kiln)

file(GLOB_RECURSE device_headers CONFIGURE_DEPENDS kernels/*.cuh)
set(embedded ${PROJECT_BINARY_DIR}/generated/device_headers.inc)
add_custom_command(OUTPUT ${embedded}
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/kernels -DOUTPUT=${embedded}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${device_headers} cmake/embed.cmake
    VERBATIM)
target_sources(kiln_codegen PRIVATE ${embedded})
target_include_directories(kiln_codegen PRIVATE ${PROJECT_BINARY_DIR}/generated)

if(KILN_BUILD_CLI OR KILN_BUILD_TESTS)
    add_subdirectory(tools)
endif()
if(KILN_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
