# A project of its own, in C alone, which uses an installed kiln.
cmake_minimum_required(VERSION 3.22)
project(kiln_example C)

find_package(kiln 0.1 REQUIRED)

add_executable(example_c main.c)
set_target_properties(example_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(example_c PRIVATE kiln::kiln)
