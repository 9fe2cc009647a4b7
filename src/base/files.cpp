#include "base/files.hpp"

#include <fmt/core.h>

#include <random>

namespace kiln::detail {

namespace fs = std::filesystem;

void replace_file(const fs::path& file, std::span<const std::string_view> pieces, os::Flush flush,
                  os::Audience audience, std::optional<fs::perms> permissions) {
    const fs::path draft = file.parent_path() / (random_name() + ".tmp");
    os::create_file(draft, pieces, flush, permissions ? os::Audience::owner : audience);
    std::error_code ignored;
    if (permissions) fs::permissions(draft, *permissions, ignored);
    try {
        fs::rename(draft, file);
    } catch (const fs::filesystem_error&) {
        fs::remove(draft, ignored);
        throw;
    }
}

void create_folders(const fs::path& folder, os::Audience audience) {
    std::error_code left_to_create;
    if (!folder.has_relative_path() || fs::exists(folder, left_to_create)) return;
    create_folders(folder.parent_path(), audience);
    os::create_folder(folder, audience);
}

std::string random_name() {
    std::random_device random;
    return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace kiln::detail
