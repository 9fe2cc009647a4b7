#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::detail::jit {

/// Nothing unless it is a readable regular file of at most 1 GiB.
std::optional<std::string> read_file(const std::filesystem::path& file);

/// Writes or replaces a file so that readers see all of it or none. Throws `filesystem_error`.
void publish_file(const std::filesystem::path& file, std::string_view bytes);

/// A file name that no other thread, process or machine picks.
std::string random_name();

}  // namespace kiln::detail::jit
