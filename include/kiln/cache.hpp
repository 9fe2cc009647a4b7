// Upkeep of a cache folder. These calls need no GPU and no NVRTC, and are safe while other processes use the folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace kiln {

struct CacheOptions {
    std::filesystem::path dir = {};  ///< As `EngineOptions::cache_dir`.
    std::uint64_t max_bytes = 0;     ///< As `EngineOptions::cache_max_bytes`.
};

/// JSON: the folder's size and cap, and each entry, most recently used first.
[[nodiscard]] std::string list_cache(const CacheOptions& options = {});

/// JSON: how many entries pass their checksum, and the files that do not. Changes nothing.
[[nodiscard]] std::string verify_cache(const CacheOptions& options = {});

/// Deletes damaged entries, what dead processes left, and the least recently used beyond the cap. JSON: how much.
std::string prune_cache(const CacheOptions& options = {});

/// Deletes everything that kiln put in the folder, and nothing else. JSON: how much.
std::string clear_cache(const CacheOptions& options = {});

}  // namespace kiln
