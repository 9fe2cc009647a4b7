#include "jit/cache.hpp"

#include "base/fail.hpp"
#include "jit/files.hpp"

#include <algorithm>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

// Longer than nearly any compile. It runs out only if the other process is stopped or stuck.
constexpr std::chrono::seconds kLongestWait{60};

bool stays_in_folder(const fs::path& name) {
    return !name.has_root_path() && std::find(name.begin(), name.end(), "..") == name.end();
}

}  // namespace

std::vector<fs::path> Cache::files(const std::string& key) const {
    return root_.empty() ? std::vector<fs::path>() : os::glob(root_ / kFormatFolder / key, "*.bin");
}

std::vector<Entry> Cache::find(const std::string& key) const {
    std::vector<Entry> entries;
    for (const fs::path& file : files(key)) {
        if (std::optional<Entry> entry = read_entry(file)) entries.push_back(std::move(*entry));
    }
    return entries;
}

fs::path Cache::store(const Entry& entry) const {
    return write(fs::path(entry.recipe.key()) / (entry.nvrtc + ".bin"), encode(entry));
}

os::FileLock Cache::take_turn(const std::string& key) const {
    if (root_.empty()) return {{}, {}};
    std::error_code left_to_store;
    fs::create_directories(root_ / kFormatFolder, left_to_store);
    return {root_ / kFormatFolder / (key + ".lock"), kLongestWait};
}

void Cache::check_writable() const {
    std::error_code ignored;
    fs::remove(write(random_name() + ".tmp", "test"), ignored);
}

fs::path Cache::save_rejected(const std::string& key, const Request& request) const {
    const fs::path folder = fs::path(kRejectedFolder) / key;
    for (const Header& header : request.headers) {
        if (stays_in_folder(header.name)) write(folder / header.name, header.text);
    }
    return write(folder / "source.cu", request.source);
}

fs::path Cache::write(const fs::path& name, std::string_view bytes) const {
    if (root_.empty())
        fail(ErrorKind::io, "there is no cache folder, because {} is not set; set KILN_CACHE_DIR",
             os::kIsWindows ? "LOCALAPPDATA" : "HOME");
    fs::path file = root_ / kFormatFolder / name;
    try {
        publish_file(file, bytes);
    } catch (const fs::filesystem_error& error) {
        fail(ErrorKind::io, "cannot write to the cache folder {}: {}; set KILN_CACHE_DIR to a writable folder",
             root_.string(), error.code().message());
    }
    return file;
}

}  // namespace kiln::detail::jit
