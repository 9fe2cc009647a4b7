#pragma once

#include "jit/compiler.hpp"

#include <filesystem>
#include <string>
#include <vector>

namespace kiln::detail::jit {

struct IncludedFile {
    std::string name;  ///< As the `#include` spells it.
    std::filesystem::path path;
    std::string text;
};

/// The files on disk that a request's `#include` lines may reach, directly or not.
///
/// Conditions are ignored, and so is a comment around a directive, so there may be too many. Where an `#include` takes
/// a macro, any file whose name the macros involved could put together counts.
std::vector<IncludedFile> included_files(const Request& request);

}  // namespace kiln::detail::jit
