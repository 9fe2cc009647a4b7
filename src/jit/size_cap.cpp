#include "jit/size_cap.hpp"

#include "jit/upkeep.hpp"

#include <algorithm>

namespace kiln::detail::jit {

namespace fs = std::filesystem;

void SizeCap::touch(const fs::path& file) {
    std::error_code read_only;
    fs::last_write_time(file, fs::file_time_type::clock::now(), read_only);
}

void SizeCap::promise(const fs::path& file) {
    const std::lock_guard lock(mutex_);
    promised_.insert(file);
}

bool SizeCap::make_room(const fs::path& written) {
    std::error_code error;
    const std::uint64_t bytes = fs::file_size(written, error);
    if (const std::lock_guard lock(mutex_); !error && bytes <= allowance_) {
        allowance_ -= bytes;
        return true;
    }
    return survey();
}

bool SizeCap::survey() {
    const std::lock_guard lock(mutex_);
    const std::vector<CacheItem> items = cache_items(root_);
    std::uint64_t bytes = total_bytes(items);
    bool kept_promises = true;
    for (const CacheItem& item : surplus(items, max_bytes_)) {
        if (remove_item(item)) continue;
        bytes -= item.bytes;
        if (promised_.erase(item.path) > 0) kept_promises = false;
    }
    // A survey visits every file, so the next one waits, but not so long that other writers go unnoticed.
    allowance_ = std::min(max_bytes_ - std::min(bytes, max_bytes_), max_bytes_ / 100);
    return kept_promises;
}

}  // namespace kiln::detail::jit
