// What NVRTC's output says about itself.
#pragma once

#include "jit/compiler.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail::jit {

/// Each kernel in the PTX, with the figures that `ptxas -v` wrote to the log.
std::vector<KernelResources> read_resources(std::string_view ptx, std::string_view log);

/// Such as `13.0.88`. NVRTC tells its patch level nowhere but in the PTX's opening comment.
std::string read_compiler_version(std::string_view ptx);

}  // namespace kiln::detail::jit
