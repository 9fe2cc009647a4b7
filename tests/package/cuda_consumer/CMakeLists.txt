# An outside project that includes kiln's headers in a .cu file, and asks for no standard of its own.
cmake_minimum_required(VERSION 3.22)
project(cuda_consumer CXX)

if(KILN_SOURCE)
    add_subdirectory(${KILN_SOURCE} kiln)
else()
    find_package(kiln 0.1 REQUIRED)
endif()
# CUDA is enabled in that folder alone, so this target links kiln where it is not.
add_library(without_cuda OBJECT ../consumer/plugin.cpp)
target_link_libraries(without_cuda PRIVATE kiln::kiln)
add_subdirectory(app)
