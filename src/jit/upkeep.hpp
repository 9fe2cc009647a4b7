// Which files in a cache folder are kiln's own, and which of them can go.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace kiln::detail::jit {

struct CacheItem {
    enum class Kind {
        entry,
        foreign_entry,  ///< In the format of another release.
        rejected,       ///< The folder of a source that did not compile.
        transient,      ///< What a writer needs for a moment: a draft, a lock, or a key's folder that is still empty.
    };

    Kind kind;
    std::filesystem::path path;
    std::uint64_t bytes = 0;
    std::filesystem::file_time_type used = {};
};

/// Everything under `root` that has the name and the place of a file of kiln's, most recently used first.
/// Links below `root` are not followed, and what cannot be listed is left out.
std::vector<CacheItem> cache_items(const std::filesystem::path& root);

std::uint64_t total_bytes(std::span<const CacheItem> items);

/// Of `items`, in their order: what dead processes left, and the least recently used beyond `max_bytes`.
std::vector<CacheItem> surplus(std::span<const CacheItem> items, std::uint64_t max_bytes);

/// Removes the folder of its key too, if that leaves it empty. An item that is already gone is no error.
std::error_code remove_item(const CacheItem& item);

}  // namespace kiln::detail::jit
