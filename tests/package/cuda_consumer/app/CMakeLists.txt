enable_language(CUDA)
add_executable(app main.cu)
target_link_libraries(app PRIVATE kiln::kiln)
target_compile_options(app PRIVATE --Werror=all-warnings -Xcompiler=-Wall,-Wextra,-Werror)
# System headers would hide their warnings. Device code is linked too, by a step that takes no flag of the host's linker.
set_target_properties(app PROPERTIES NO_SYSTEM_FROM_IMPORTED ON CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES 80)
