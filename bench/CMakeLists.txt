add_executable(bench_two_models two_models.cpp)
target_link_libraries(bench_two_models PRIVATE kiln::kiln kiln_fmt kiln_json)
kiln_compile_options(bench_two_models)
