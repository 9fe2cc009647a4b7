#include "jit/trust.hpp"

#include "base/os.hpp"

#include <fmt/core.h>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

std::string open_to_all(const fs::path& path) {
    return fmt::format("any user can write to {}", os::text_of(path));
}

// In a place such as /tmp, anyone could have been the first to take a name.
std::string find_squatter(fs::path path) {
    for (; path.has_relative_path(); path = path.parent_path()) {
        if (os::belongs_to_another(path) && os::anyone_can_write(path.parent_path())) {
            return fmt::format("{} belongs to another user, and {}", os::text_of(path),
                               open_to_all(path.parent_path()));
        }
    }
    return {};
}

}  // namespace

std::string distrust_shared(const fs::path& root, const fs::path& path) {
    if (os::anyone_can_write(root)) return open_to_all(root);
    fs::path below = root;
    for (const fs::path& step : path.lexically_relative(root)) {
        if (os::anyone_can_write(below /= step)) return open_to_all(below);
    }
    std::error_code absent;
    const std::string squatter = find_squatter(root);
    return squatter.empty() ? find_squatter(fs::weakly_canonical(root, absent)) : squatter;
}

std::string distrust_personal(const fs::path& path) {
    if (os::belongs_to_another(path)) return fmt::format("{} belongs to another user", os::text_of(path));
    return os::anyone_can_write(path) ? open_to_all(path) : "";
}

}  // namespace kiln::detail::jit
