#pragma once

#include "base/files.hpp"

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail::jit {

constexpr std::uintmax_t kMostFileBytes = 1 << 30;

/// Nothing unless it is a readable regular file within that limit.
std::optional<std::string> read_file(const std::filesystem::path& file);

/// What a folder holds, as far as it can be listed.
std::vector<std::filesystem::directory_entry> children(const std::filesystem::path& folder);

/// Writes a `Draft`, and makes the folders on the way.
void publish_file(const std::filesystem::path& file, std::string_view bytes,
                  os::Audience audience = os::Audience::readers);

}  // namespace kiln::detail::jit
