#include "base/files.hpp"

#include <fmt/core.h>

#include <random>

namespace kiln::detail {

namespace fs = std::filesystem;

void replace_file(const fs::path& file, std::span<const std::string_view> pieces, os::Flush flush) {
    const fs::path draft = file.parent_path() / (random_name() + ".tmp");
    os::create_file(draft, pieces, flush);
    std::error_code ignored;
    if (const fs::file_status old = fs::status(file, ignored); fs::is_regular_file(old)) {
        fs::permissions(draft, old.permissions(), ignored);
    }
    try {
        fs::rename(draft, file);
    } catch (const fs::filesystem_error&) {
        fs::remove(draft, ignored);
        throw;
    }
}

std::string random_name() {
    std::random_device random;
    return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace kiln::detail
