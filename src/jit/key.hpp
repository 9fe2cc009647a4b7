#pragma once

#include "jit/compiler.hpp"

#include <filesystem>
#include <string>

namespace kiln::detail::jit {

/// A digest of everything in a request that shapes its code, equal on every machine and in every folder.
///
/// `cache_dir` is left out of any include folder that holds it. Throws `ErrorKind::argument` for a malformed request.
std::string request_key(const Request& request, const std::filesystem::path& cache_dir);

}  // namespace kiln::detail::jit
