find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(kiln_python STABLE_ABI NB_SUPPRESS_WARNINGS binding/adam.cpp binding/arrays.cpp
                    binding/engine.cpp binding/model.cpp binding/tensors.cpp)
set_target_properties(kiln_python PROPERTIES OUTPUT_NAME _core)
target_link_libraries(kiln_python PRIVATE kiln::static)
kiln_compile_options(kiln_python)
# Another extension in the process may hold another kiln, so this one exports none of it.
if(NOT WIN32)
    target_link_options(kiln_python PRIVATE LINKER:--exclude-libs,ALL)
endif()
# The first libstdc++ to be loaded serves the whole process, and the system's may be too old for a conda's PyTorch.
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ KILN_HAS_STATIC_LIBSTDCXX)
if(MINGW)
    # Python does not look along PATH for the DLLs that an extension needs.
    target_link_options(kiln_python PRIVATE -static)
elseif(KILN_HAS_STATIC_LIBSTDCXX AND NOT MSVC)
    target_link_options(kiln_python PRIVATE -static-libstdc++)
endif()

# A wheel optimises only what runs for every call, row or parameter.
if(SKBUILD AND NOT MSVC)
    foreach(target kiln_reference kiln_ops)
        target_compile_options(${target} PRIVATE -O2 -ftree-vectorize)
    endforeach()
    get_directory_property(targets BUILDSYSTEM_TARGETS)
    list(FILTER targets INCLUDE REGEX "^nanobind")
    foreach(target ${targets} kiln_api kiln_runtime kiln_schedule kiln_stages kiln_cuda kiln_pictures)
        target_compile_options(${target} PRIVATE -O1)
    endforeach()
endif()

install(TARGETS kiln_python LIBRARY DESTINATION kiln COMPONENT python EXCLUDE_FROM_ALL)
if(TARGET kiln_cli)
    install(TARGETS kiln_cli RUNTIME DESTINATION kiln/bin COMPONENT python EXCLUDE_FROM_ALL)
endif()
