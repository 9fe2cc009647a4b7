# Each dependency is taken from the system, or else fetched at a pinned version and used as headers only.
include(FetchContent)
if(POLICY CMP0135)
    cmake_policy(SET CMP0135 NEW)
endif()

# Defines `target` over the headers in one folder of a release archive, whose own build is never run.
function(kiln_fetch_headers target name folder archive sha256)
    message(STATUS "${name} was not found; fetching it")
    FetchContent_Declare(${name} URL https://github.com/${archive} URL_HASH SHA256=${sha256} SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE ${${name}_SOURCE_DIR}/${folder})
endfunction()

find_package(Threads REQUIRED)

if(NOT TARGET fmt::fmt)
    find_package(fmt 9.1 QUIET)
endif()
if(NOT TARGET fmt::fmt)
    kiln_fetch_headers(fmt::fmt fmt include fmtlib/fmt/archive/refs/tags/11.0.2.tar.gz
                       6cb1e6d37bdcb756dbbe59be438790db409cdb4868c66e888d5df9f13f7c027f)
    target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
    find_package(nlohmann_json 3.11 QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
    kiln_fetch_headers(nlohmann_json::nlohmann_json nlohmann_json include
                       nlohmann/json/releases/download/v3.11.3/json.tar.xz
                       d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
endif()

find_path(KILN_XXHASH_INCLUDE_DIR xxhash.h)
if(KILN_XXHASH_INCLUDE_DIR)
    add_library(kiln_xxhash INTERFACE IMPORTED)
    target_include_directories(kiln_xxhash INTERFACE ${KILN_XXHASH_INCLUDE_DIR})
else()
    kiln_fetch_headers(kiln_xxhash xxhash . Cyan4973/xxHash/archive/refs/tags/v0.8.2.tar.gz
                       baee0c6afd4f03165de7a4e67988d16f0f2b257b51d0e3cb91909302a26a79c4)
endif()
target_compile_definitions(kiln_xxhash INTERFACE XXH_INLINE_ALL)

# The tests drive the command, so they need it too.
if((KILN_BUILD_CLI OR KILN_BUILD_TESTS) AND NOT TARGET CLI11::CLI11)
    find_package(CLI11 2.1 QUIET)
    if(NOT CLI11_FOUND)
        kiln_fetch_headers(CLI11::CLI11 cli11 include CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz
                           f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
    endif()
endif()

if(KILN_BUILD_CLI OR KILN_BUILD_TESTS)
    find_path(KILN_STB_INCLUDE_DIR stb_image_write.h PATH_SUFFIXES stb)
    if(KILN_STB_INCLUDE_DIR)
        add_library(kiln_stb_headers INTERFACE IMPORTED)
        target_include_directories(kiln_stb_headers INTERFACE ${KILN_STB_INCLUDE_DIR})
    else()
        kiln_fetch_headers(kiln_stb_headers stb . nothings/stb/archive/28d546d5eb77d4585506a20480f4de2e706dff4c.tar.gz
                           4ef16a0e174bc33887fec582b01ca239155466e0b48081cc27304298556bed47)
    endif()
endif()

if(KILN_BUILD_TESTS AND NOT TARGET doctest::doctest)
    find_package(doctest 2.4.9 QUIET)
    if(NOT doctest_FOUND)
        kiln_fetch_headers(doctest::doctest doctest . doctest/doctest/archive/refs/tags/v2.4.11.tar.gz
                           632ed2c05a7f53fa961381497bf8069093f0d6628c5f26286161fbd32a560186)
    endif()
endif()
