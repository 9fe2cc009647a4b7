#include "jit/files.hpp"

#include "base/os.hpp"

#include <fmt/core.h>

#include <fstream>
#include <random>

namespace kiln::detail::jit {

namespace fs = std::filesystem;

std::optional<std::string> read_file(const fs::path& file) {
    constexpr std::uintmax_t largest_file = 1 << 30;
    std::error_code error;
    const std::uintmax_t size = fs::file_size(file, error);
    if (error || size > largest_file) return std::nullopt;
    std::string bytes(size, '\0');
    if (!std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes))) return std::nullopt;
    return bytes;
}

void publish_file(const fs::path& file, std::string_view bytes) {
    fs::create_directories(file.parent_path());
    const fs::path draft = file.parent_path() / (random_name() + ".tmp");
    os::create_file(draft, bytes);
    try {
        fs::rename(draft, file);
    } catch (const fs::filesystem_error&) {
        std::error_code ignored;
        fs::remove(draft, ignored);
        throw;
    }
}

std::string random_name() {
    std::random_device random;
    return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace kiln::detail::jit
