#pragma once

#include "base/files.hpp"

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::detail::jit {

/// Nothing unless it is a readable regular file of at most 1 GiB.
std::optional<std::string> read_file(const std::filesystem::path& file);

/// As `replace_file`, and makes the folders on the way.
void publish_file(const std::filesystem::path& file, std::string_view bytes);

}  // namespace kiln::detail::jit
