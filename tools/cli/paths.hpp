// The command keeps file names as UTF-8 text, which on Windows must never become a path by itself.
#pragma once

#include "base/os.hpp"

#include <filesystem>
#include <string>
#include <vector>

namespace kiln::cli {

using detail::os::path_of;
using detail::os::text_of;

inline std::vector<std::filesystem::path> paths_of(const std::vector<std::string>& names) {
    std::vector<std::filesystem::path> paths;
    paths.reserve(names.size());
    for (const std::string& name : names) paths.push_back(path_of(name));
    return paths;
}

}  // namespace kiln::cli
