#include "jit/files.hpp"

#include <fstream>

namespace kiln::detail::jit {

namespace fs = std::filesystem;

std::optional<std::string> read_file(const fs::path& file) {
    std::error_code error;
    const std::uintmax_t size = fs::file_size(file, error);
    if (error || size > kMostFileBytes) return std::nullopt;
    std::string bytes(size, '\0');
    if (!std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes))) return std::nullopt;
    return bytes;
}

std::vector<fs::directory_entry> children(const fs::path& folder) {
    std::vector<fs::directory_entry> found;
    std::error_code error;
    for (fs::directory_iterator child(folder, error), end; !error && child != end; child.increment(error)) {
        found.push_back(*child);
    }
    return found;
}

void publish_file(const fs::path& file, std::string_view bytes, os::Audience audience) {
    // Another process that prunes or clears the cache may take the folder or the draft away.
    constexpr int kMostAttempts = 5;
    for (int attempt = 1;; ++attempt) {
        try {
            create_folders(file.parent_path(), audience);
            Draft draft(file, audience);
            draft.write(bytes);
            draft.commit(os::Flush::later);
            return;
        } catch (const fs::filesystem_error& error) {
            const bool raced =
                error.code() == std::errc::no_such_file_or_directory || error.code() == std::errc::file_exists;
            if (!raced || attempt == kMostAttempts) throw;
        }
    }
}

}  // namespace kiln::detail::jit
