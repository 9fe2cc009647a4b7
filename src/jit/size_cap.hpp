#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <set>

namespace kiln::detail::jit {

/// Keeps a cache folder under its cap while entries are added. Thread-safe.
class SizeCap {
public:
    SizeCap(std::filesystem::path root, std::uint64_t max_bytes) : root_(std::move(root)), max_bytes_(max_bytes) {}

    /// Notes that an entry was used. A file's time of change says when, because few systems keep times of access.
    static void touch(const std::filesystem::path& file);

    /// Notes an entry that warming has promised to leave in the folder.
    void promise(const std::filesystem::path& file);

    /// Evicts what no longer fits, and sweeps what dead processes left. False if a promised entry had to go.
    bool survey();

    /// The same after this file was written, unless there is clearly room for it.
    bool make_room(const std::filesystem::path& written);

private:
    std::filesystem::path root_;
    std::uint64_t max_bytes_;
    std::mutex mutex_;
    std::uint64_t allowance_ = 0;  ///< What may be written before the next survey.
    std::set<std::filesystem::path> promised_;
};

}  // namespace kiln::detail::jit
