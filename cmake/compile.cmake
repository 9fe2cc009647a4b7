# How kiln's own targets are compiled. Nothing here reaches a project that uses kiln.

# Files in one unit share their anonymous namespaces. So a file is compiled alone if it declares a name that an earlier
# one has there, or has a variable that would shadow an earlier one's constant.
function(kiln_unite target)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    get_target_property(sources ${target} SOURCES)
    set(taken "")
    set(constants "@")
    foreach(source ${sources})
        file(READ ${source} text)
        # A declaration starts in the first column, and its name stands before the first bracket, = or base class.
        string(REGEX MATCH "\nnamespace {\n.*\n}  // namespace\n" private "${text}")
        string(REGEX REPLACE "\\[\\[[a-z_]+]] |\nnamespace " "" private "${private}")
        string(REGEX REPLACE " ?[[{=;]| : " "=" private "${private}")
        string(REGEX MATCHALL "\n[a-zA-Z][^]=(\n]* [A-Za-z0-9_]+[=(]" declarations "${private}")
        list(TRANSFORM declarations REPLACE ".* (.*).$" "\\1" OUTPUT_VARIABLE names)
        set(unused ${names})
        list(REMOVE_ITEM unused "" ${taken})
        if(NOT "${unused}" STREQUAL "${names}" OR text MATCHES "[a-z>&*] (${constants})( [=:]|[[({,;)])")
            set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
            continue()
        endif()
        list(APPEND taken ${names})
        list(FILTER declarations INCLUDE REGEX "const.*=$")
        list(TRANSFORM declarations REPLACE ".* (.*).$" "|\\1")
        string(APPEND constants ${declarations})
    endforeach()
    # GCC takes the included sources for headers, whose types should not be in anonymous namespaces.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

function(kiln_compile_options target)
    target_compile_features(${target} PUBLIC cxx_std_20)
    if(KILN_UNITY_BUILD)
        kiln_unite(${target})
    endif()
    if(NOT MSVC)
        # Grid scales must round exactly as written, so the compiler may not fuse a multiply and an add.
        target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -ffp-contract=off
                                                 $<$<BOOL:${KILN_WERROR}>:-Werror>)
    endif()
    # As C++23, Clang 14 takes `if consteval` for true at run time, and fmt then prints wrong numbers.
    if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 15)
        target_compile_options(${target} PRIVATE -U__cpp_if_consteval -Wno-builtin-macro-redefined)
    endif()
    if(MINGW)
        target_compile_options(${target} PRIVATE -Wa,-mbig-obj)
    endif()
    # At -O3, GCC sees an overflow that cannot happen in fmt's parsing of a fill character.
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
        target_compile_options(${target} PRIVATE -Wno-stringop-overflow)
    endif()
endfunction()

# Every generated file, for tools that read the sources without building them.
add_custom_target(kiln_embedded)

# Defines a target that lets its users include NAME.inc, which holds the text of the .cuh files under a folder.
function(kiln_embed name folder)
    file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${folder}/*.cuh)
    set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
    set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
    add_custom_command(OUTPUT ${generated}/${name}.inc
        COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} -DOUTPUT=${generated}/${name}.inc -P ${script}
        DEPENDS ${headers} ${script}
        VERBATIM)
    add_library(kiln_embed_${name} INTERFACE ${generated}/${name}.inc)
    target_include_directories(kiln_embed_${name} INTERFACE ${generated})
    add_dependencies(kiln_embedded kiln_embed_${name})
endfunction()
