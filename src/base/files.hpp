#pragma once

#include "base/os.hpp"

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln::detail {

/// Writes or replaces a file so that readers see all of it or none. Throws `filesystem_error`.
/// Given `permissions`, the draft is the owner's alone until it is whole, and then gets those.
void replace_file(const std::filesystem::path& file, std::span<const std::string_view> pieces, os::Flush flush,
                  os::Audience audience, std::optional<std::filesystem::perms> permissions = {});

/// Makes a folder and those on the way to it. Throws `filesystem_error`.
void create_folders(const std::filesystem::path& folder, os::Audience audience);

/// A file name that no other thread, process or machine picks.
std::string random_name();

}  // namespace kiln::detail
