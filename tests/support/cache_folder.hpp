#pragma once

#include "base/os.hpp"

#include <filesystem>
#include <string>

namespace kiln::test {

/// Where tests keep what they compile: never in the user's cache. Several builds can share `KILN_TEST_CACHE`.
inline std::filesystem::path cache_folder() {
    const std::string named = detail::os::environment("KILN_TEST_CACHE");
    return named.empty() ? detail::os::executable_path().parent_path() / "test-cache" : std::filesystem::path(named);
}

}  // namespace kiln::test
