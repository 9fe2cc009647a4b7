function(kiln_example name source)
    add_executable(example_${name} ${source})
    target_link_libraries(example_${name} PRIVATE kiln::kiln ${ARGN})
    kiln_compile_options(example_${name})
endfunction()

kiln_example(infer infer.cpp)
kiln_example(train train.cpp)
kiln_example(lens tutorial/main.cpp kiln_pictures)

kiln_embed(eikonal ${CMAKE_CURRENT_SOURCE_DIR}/eikonal)
kiln_example(eikonal eikonal/main.cpp kiln_embed_eikonal)

kiln_embed(sphere_tracer ${CMAKE_CURRENT_SOURCE_DIR}/sphere_tracer)
kiln_example(sphere_tracer sphere_tracer/main.cpp kiln_embed_sphere_tracer kiln_pictures)

kiln_embed(nerf ${CMAKE_CURRENT_SOURCE_DIR}/nerf)
kiln_example(nerf nerf/main.cpp kiln_embed_nerf kiln_pictures kiln_cli11 kiln_json)

kiln_embed(radiance_cache ${CMAKE_CURRENT_SOURCE_DIR}/radiance_cache)
kiln_example(radiance_cache radiance_cache/main.cpp kiln_embed_radiance_cache kiln_pictures)

# These two are CUDA-runtime applications. They need its headers and library, which a toolkit or a wheel has, not nvcc.
set(places HINTS ${KILN_CUDART_ROOT} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda)
find_path(KILN_CUDART_INCLUDE_DIR crt/host_defines.h ${places} PATH_SUFFIXES include)
find_library(KILN_CUDART_LIBRARY cudart_static ${places} PATH_SUFFIXES lib64 lib)
if(EXISTS ${KILN_CUDART_INCLUDE_DIR}/cuda_runtime_api.h AND KILN_CUDART_LIBRARY)
    add_library(kiln_cudart INTERFACE IMPORTED)
    target_include_directories(kiln_cudart INTERFACE ${KILN_CUDART_INCLUDE_DIR})
    target_link_libraries(kiln_cudart INTERFACE ${KILN_CUDART_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} rt)
    kiln_example(own_stream own_stream.cpp kiln_cudart)
    kiln_example(graph graph.cpp kiln_cudart)
else()
    message(STATUS "The CUDA runtime was not found, so two examples are left out; KILN_CUDART_ROOT may name it")
endif()
