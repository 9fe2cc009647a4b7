#include "jit/cache.hpp"

#include "base/fail.hpp"
#include "base/os.hpp"
#include "jit/files.hpp"
#include "jit/settings.hpp"
#include "jit/trust.hpp"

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

Cache::Cache(fs::path root) : root_(std::move(root)), personal_(personal_cache_dir()) {}

bool Cache::is_personal() const {
    std::error_code absent;
    return !root_.empty() && (root_ == personal_ || fs::equivalent(root_, personal_, absent));
}

void Cache::keep_private() const {
    if (!is_personal() || !os::is_shared(root_) || os::belongs_to_another(root_)) return;
    std::error_code read_only;
    fs::permissions(root_, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove, read_only);
}

std::string Cache::distrust(const fs::path& path) const {
    if (!is_personal()) return distrust_shared(root_, path);
    // Nobody else gets past the closed root. They may have before, which shows in the files that they left.
    std::error_code absent;
    const std::string of_root = distrust_personal(root_);
    return of_root.empty() && fs::is_regular_file(path, absent) ? distrust_personal(path) : of_root;
}

std::string Cache::distrust() const {
    return root_.empty() ? "" : distrust(root_ / kFormatFolder);
}

std::vector<fs::path> Cache::files(const std::string& key) const {
    return root_.empty() ? std::vector<fs::path>() : os::glob(root_ / kFormatFolder / key, "*.bin");
}

std::vector<Entry> Cache::find(const std::string& key) const {
    std::vector<Entry> entries;
    for (const fs::path& file : files(key)) {
        if (!distrust(file).empty()) continue;
        if (std::optional<Entry> entry = read_entry(file)) entries.push_back(std::move(*entry));
    }
    return entries;
}

fs::path Cache::store(const Entry& entry) const {
    return write(fs::path(entry.recipe.key()) / (entry.nvrtc + ".bin"), encode(entry), audience());
}

os::FileLock Cache::take_turn(const std::string& key) const {
    if (root_.empty() || !distrust().empty()) return {{}, {}};
    try {
        create_folders(root_ / kFormatFolder, audience());
    } catch (const fs::filesystem_error&) {
        return {{}, {}};  // Storing will say why.
    }
    return {root_ / kFormatFolder / (key + ".lock"), kLongestWait};
}

void Cache::check_writable() const {
    std::error_code ignored;
    fs::remove(write(random_name() + ".tmp", "test", audience()), ignored);
}

fs::path Cache::save_rejected(const std::string& key, const Request& request) const {
    const fs::path folder = fs::path(kRejectedFolder) / key;
    // This makes the folders on the way, which other users of a shared cache need too.
    std::error_code ignored;
    fs::remove(write(fs::path(kRejectedFolder) / (random_name() + ".tmp"), "", audience()), ignored);
    for (const Header& header : request.headers) {
        const fs::path name = os::path_of(header.name);
        if (stays_in_folder(name)) write(folder / name, header.text, os::Audience::owner);
    }
    return write(folder / "source.cu", request.source, os::Audience::owner);
}

fs::path Cache::write(const fs::path& name, std::string_view bytes, os::Audience readers) const {
    if (root_.empty())
        fail(ErrorKind::io, "there is no cache folder, because {} is not set; set KILN_CACHE_DIR",
             os::kIsWindows ? "LOCALAPPDATA" : "HOME");
    fs::path file = root_ / kFormatFolder / name;
    if (const std::string problem = distrust(file.parent_path()); !problem.empty()) {
        fail(ErrorKind::io,
             "the cache folder {} is not trusted, as {}; delete it, or set KILN_CACHE_DIR to a folder of your own",
             os::text_of(root_), problem);
    }
    try {
        publish_file(file, bytes, readers);
    } catch (const fs::filesystem_error& error) {
        fail(ErrorKind::io, "cannot write to the cache folder {}: {}; set KILN_CACHE_DIR to a writable folder",
             os::text_of(root_), error.code().message());
    }
    return file;
}

}  // namespace kiln::detail::jit
