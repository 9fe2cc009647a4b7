// NVRTC for Windows garbles any file name that is not ASCII, whatever the program's code page.
#pragma once

#include "jit/nvrtc.hpp"

#include <string_view>

namespace kiln::detail::jit {

/// Explains a file that was not found, where `with_ascii_names` could not help.
constexpr std::string_view kAsciiNamesNote =
    "On Windows, the name in an #include must be ASCII, and so must an include folder on a drive without short (8.3) "
    "names.\n";

/// The same request, with its folders under their short names. The compiler's messages still name the same source.
Request with_ascii_names(Request request);

}  // namespace kiln::detail::jit
