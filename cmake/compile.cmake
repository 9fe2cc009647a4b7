# How kiln's own targets are compiled. Nothing here reaches a project that uses kiln.
function(kiln_compile_options target)
    target_compile_features(${target} PUBLIC cxx_std_20)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${KILN_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
    if(NOT MSVC)
        # Grid scales must round exactly as written, so the compiler may not fuse a multiply and an add.
        target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -ffp-contract=off
                                                 $<$<BOOL:${KILN_WERROR}>:-Werror>)
    endif()
    # At -O3, GCC sees an overflow that cannot happen in fmt's parsing of a fill character.
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
        target_compile_options(${target} PRIVATE -Wno-stringop-overflow)
    endif()
endfunction()
