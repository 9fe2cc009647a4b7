#pragma once

#include "base/os.hpp"

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace kiln::detail {

/// Writes or replaces a file so that readers see all of it or none. Throws `filesystem_error`.
void replace_file(const std::filesystem::path& file, std::span<const std::string_view> pieces, os::Flush flush);

/// A file name that no other thread, process or machine picks.
std::string random_name();

}  // namespace kiln::detail
