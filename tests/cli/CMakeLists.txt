find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
execute_process(COMMAND "${Python3_EXECUTABLE}" -c "import numpy, pytest, safetensors, PIL, msgpack" RESULT_VARIABLE missing ERROR_QUIET)

set(pytest ${CMAKE_COMMAND} -E env KILN_CLI=$<TARGET_FILE:kiln_cli>
           "${Python3_EXECUTABLE}" -B -m pytest -p no:cacheprovider -q -rsfE tests/cli)
kiln_test_run(cli ${pytest} -m "not gpu")
kiln_test_run(cli_gpu ${pytest} -m gpu)
set_tests_properties(cli_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED.*this machine has no GPU")

if(missing)
    message(STATUS "The command's tests are disabled: they need Python 3.10 with the packages of tools/requirements.txt")
    set_tests_properties(cli cli_gpu PROPERTIES DISABLED ON)
endif()
