option(KILN_BUILD_CLI "Build the kiln command" ${PROJECT_IS_TOP_LEVEL})
option(KILN_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(KILN_BUILD_PYTHON "Build the Python module" OFF)
option(KILN_WERROR "Treat warnings as errors" OFF)

# A wheel has a layout of its own.
set(default ${PROJECT_IS_TOP_LEVEL})
if(KILN_BUILD_PYTHON)
    set(default OFF)
endif()
option(KILN_INSTALL "Install the library, its headers and the command" ${default})

set(default static)
if(BUILD_SHARED_LIBS)
    set(default shared)
endif()
set(KILN_LIBRARY_TYPE ${default} CACHE STRING "static, shared or both")
if(NOT KILN_LIBRARY_TYPE MATCHES "^(static|shared|both)$")
    message(FATAL_ERROR "KILN_LIBRARY_TYPE is '${KILN_LIBRARY_TYPE}', but must be static, shared or both")
endif()

# Build type None is for distributions, which want the system's fmt, and for work on kiln, which wants quick rebuilds.
string(COMPARE EQUAL "${CMAKE_BUILD_TYPE}" None default)
option(KILN_SYSTEM_FMT "Link the system's fmt, in place of a private copy compiled from its headers" ${default})
string(COMPARE NOTEQUAL "${CMAKE_BUILD_TYPE}" None default)
option(KILN_UNITY_BUILD "Compile each folder as one unit, which makes a first build quicker" ${default})
