// What `Engine::compile` would be given, for the kernel that the flags describe.
#pragma once

#include "commands.hpp"

namespace kiln::cli {

struct OwnKernel {
    std::string source;
    std::string entry;
    CompileOptions options;
    std::vector<std::string> files;  ///< Those that the flags name.
};

OwnKernel load_kernel(const Flags& flags, const KernelArguments& arguments);

}  // namespace kiln::cli
