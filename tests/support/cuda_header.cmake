# Lets a test include one of NVIDIA's headers, and defines MACRO as its folder, if the header is on this machine.
function(kiln_use_cuda_header target header macro)
    file(GLOB wheels ${PROJECT_BINARY_DIR}/nvrtc/nvidia/*/include)
    find_path(${macro}_DIR ${header}
        HINTS ${wheels} ENV CUDA_HOME ENV CUDA_PATH ENV CONDA_PREFIX
        PATHS /usr/local/cuda /opt/cuda
        PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
    if(${macro}_DIR)
        target_include_directories(${target} SYSTEM PRIVATE ${${macro}_DIR})
        target_compile_definitions(${target} PRIVATE ${macro}="${${macro}_DIR}")
    endif()
endfunction()
