#include "jit/files.hpp"

#include <fstream>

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
    replace_file(file, {&bytes, 1}, os::Flush::later);
}

}  // namespace kiln::detail::jit
