# Gives C++20 to the .cu files of whatever links the target. How depends on the CMake that builds those, so an
# installed package calls this again and exports none of it.
function(kiln_pass_cxx20_to_cuda target)
    # False also where CUDA is not enabled. nvcc has C++20 from release 12.
    set(able $<VERSION_GREATER_EQUAL:$<CUDA_COMPILER_VERSION>,12>)
    if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.25.2)
        target_compile_features(${target} INTERFACE $<BUILD_INTERFACE:$<${able}:cuda_std_20>>)
    else()
        # This CMake does not know that nvcc has the flag.
        target_compile_options(${target} INTERFACE
                               $<BUILD_INTERFACE:$<$<AND:$<COMPILE_LANGUAGE:CUDA>,${able}>:-std=c++20>>)
    endif()
endfunction()
