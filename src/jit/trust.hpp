// An entry is code that will run, so one that a stranger could have put there is never used.
// Each function returns why a path is not trusted, or nothing. What does not exist yet is no cause.
#pragma once

#include <filesystem>
#include <string>

namespace kiln::detail::jit {

/// For `path` in the cache folder `root`, which someone chose to use: its owner and its group are trusted.
std::string distrust_shared(const std::filesystem::path& root, const std::filesystem::path& path);

/// For the default folder, or a file in it, which only this user should have made.
std::string distrust_personal(const std::filesystem::path& path);

}  // namespace kiln::detail::jit
