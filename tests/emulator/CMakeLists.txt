set(Boost_USE_STATIC_LIBS ON)
find_package(Boost QUIET CONFIG COMPONENTS context)
if(NOT Boost_FOUND)
    message(WARNING "Boost.Context was not found, so the tests that run kernels are left out")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kiln_emulator STATIC ${sources})
target_include_directories(kiln_emulator PUBLIC ..)
target_link_libraries(kiln_emulator PUBLIC kiln kiln_internal PRIVATE Boost::context)
kiln_compile_options(kiln_emulator)
# Every emulated instruction goes through here, so it is optimised in every kind of build.
target_compile_options(kiln_emulator PRIVATE -O2)
