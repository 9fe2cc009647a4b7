add_library(kiln_pictures STATIC stb.cpp)
target_link_libraries(kiln_pictures PUBLIC kiln_stb)
if(TARGET kiln_exif)
    target_link_libraries(kiln_pictures PUBLIC kiln_exif)
    target_compile_definitions(kiln_pictures INTERFACE KILN_HAS_EXIF)
endif()
if(TARGET kiln_tinyexr AND ZLIB_FOUND)
    target_sources(kiln_pictures PRIVATE tinyexr.cpp)
    target_link_libraries(kiln_pictures PUBLIC kiln_tinyexr ZLIB::ZLIB)
    target_compile_definitions(kiln_pictures INTERFACE KILN_HAS_EXR)
endif()

# The command carries the text of its sampling kernels, for NVRTC.
kiln_embed(sampling ${CMAKE_CURRENT_SOURCE_DIR}/cli)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(kiln_cli ${sources})
set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln)
# A shared library exports only its public API, so the command has its own copy of src/base.
target_link_libraries(kiln_cli PRIVATE kiln::kiln kiln_base kiln_embed_sampling kiln_pictures kiln_cli11 kiln_fmt kiln_json
                                       Threads::Threads)
if(TARGET kiln_zip)
    target_link_libraries(kiln_cli PRIVATE kiln_zip)
    target_compile_definitions(kiln_cli PRIVATE KILN_HAS_NPZ)
endif()
if(TARGET kiln_csv)
    target_link_libraries(kiln_cli PRIVATE kiln_csv)
    target_compile_definitions(kiln_cli PRIVATE KILN_HAS_CSV)
endif()
kiln_compile_options(kiln_cli)

add_executable(test_picture test_picture.cpp)
target_link_libraries(test_picture PRIVATE kiln_pictures)
kiln_compile_options(test_picture)
