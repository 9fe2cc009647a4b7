#include "jit/upkeep.hpp"

#include "base/os.hpp"
#include "jit/cache.hpp"
#include "jit/files.hpp"

#include <algorithm>
#include <chrono>
#include <functional>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;
using Kind = CacheItem::Kind;

// Far longer than a write or a compile takes, and than the clocks of machines that share a folder differ.
constexpr std::chrono::hours kAbandonedAfter{1};

constexpr std::size_t kDigestDigits = 32;
constexpr std::size_t kDraftDigits = 16;

bool is_named(const fs::path& path, std::size_t digits, std::string_view extension = "") {
    const std::string name = os::text_of(path.filename());
    return name.size() == digits + extension.size() && name.ends_with(extension) &&
           name.substr(0, digits).find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool is_format(const fs::path& path) {
    const std::string name = os::text_of(path.filename());
    return name.size() > 1 && name[0] == 'v' && name.find_first_not_of("0123456789", 1) == std::string::npos;
}

bool is_real(const fs::directory_entry& entry, fs::file_type type) {
    std::error_code ignored;
    return entry.symlink_status(ignored).type() == type;
}

class Survey {
public:
    void format(const fs::path& folder) {
        const Kind entry_kind = folder.filename() == kFormatFolder ? Kind::entry : Kind::foreign_entry;
        for (const fs::directory_entry& child : children(folder)) {
            if (!is_real(child, fs::file_type::directory)) {
                if (is_named(child, kDigestDigits, ".lock") || is_draft(child)) add_file(Kind::transient, child);
            } else if (is_named(child, kDigestDigits)) {
                key(child, entry_kind);
            } else if (child.path().filename() == kRejectedFolder) {
                rejected(child);
            }
        }
    }

    std::vector<CacheItem> items;

private:
    static bool is_draft(const fs::path& file) { return is_named(file, kDraftDigits, ".tmp"); }

    void key(const fs::path& folder, Kind entry_kind) {
        const std::vector<fs::directory_entry> files = children(folder);
        std::error_code ignored;
        if (files.empty()) items.push_back({Kind::transient, folder, 0, fs::last_write_time(folder, ignored)});
        for (const fs::directory_entry& file : files) {
            if (is_named(file, kDigestDigits, ".bin")) add_file(entry_kind, file);
            if (is_draft(file)) add_file(Kind::transient, file);
        }
    }

    void rejected(const fs::path& folder) {
        for (const fs::directory_entry& source : children(folder)) {
            if (!is_named(source, kDigestDigits) || !is_real(source, fs::file_type::directory)) continue;
            std::error_code ignored;
            items.push_back({Kind::rejected, source, bytes_below(source), source.last_write_time(ignored)});
        }
    }

    static std::uint64_t bytes_below(const fs::path& folder) {
        std::uint64_t bytes = 0;
        for (const fs::directory_entry& child : children(folder)) {
            std::error_code error;
            const std::uint64_t own =
                is_real(child, fs::file_type::directory) ? bytes_below(child) : child.file_size(error);
            if (!error) bytes += own;
        }
        return bytes;
    }

    // Another process may remove the file at any moment.
    void add_file(Kind kind, const fs::directory_entry& file) {
        std::error_code no_size;
        std::error_code no_time;
        CacheItem item = {kind, file, file.file_size(no_size), file.last_write_time(no_time)};
        if (!no_size && !no_time) items.push_back(std::move(item));
    }
};

}  // namespace

std::vector<CacheItem> cache_items(const fs::path& root) {
    Survey survey;
    for (const fs::directory_entry& child : children(root)) {
        if (is_format(child) && is_real(child, fs::file_type::directory)) survey.format(child);
    }
    std::ranges::stable_sort(survey.items, std::greater(), &CacheItem::used);
    return std::move(survey.items);
}

std::uint64_t total_bytes(std::span<const CacheItem> items) {
    std::uint64_t bytes = 0;
    for (const CacheItem& item : items) bytes += item.bytes;
    return bytes;
}

std::vector<CacheItem> surplus(std::span<const CacheItem> items, std::uint64_t max_bytes) {
    const auto long_ago = fs::file_time_type::clock::now() - kAbandonedAfter;
    std::vector<CacheItem> unwanted;
    std::uint64_t bytes = 0;
    for (const CacheItem& item : items) {
        if (item.kind != Kind::transient) bytes += item.bytes;
        if (item.kind == Kind::transient ? item.used < long_ago : bytes > max_bytes) unwanted.push_back(item);
    }
    return unwanted;
}

std::error_code remove_item(const CacheItem& item) {
    std::error_code error;
    if (item.kind == Kind::rejected) {
        fs::remove_all(item.path, error);
    } else {
        fs::remove(item.path, error);
    }
    std::error_code not_empty;
    const fs::path folder = item.path.parent_path();
    if (is_named(folder, kDigestDigits)) fs::remove(folder, not_empty);
    const bool raced = error == std::errc::no_such_file_or_directory || error == std::errc::directory_not_empty;
    return raced ? std::error_code() : error;
}

}  // namespace kiln::detail::jit
