#pragma once

#include "base/os.hpp"
#include "jit/entry.hpp"

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail::jit {

/// Changes with the layout of an entry or the meaning of a key, so that releases can share a root.
constexpr std::string_view kFormatFolder = "v2";
constexpr std::string_view kRejectedFolder = "rejected";

/// Entries in one folder, each one file: `ROOT/FORMAT/KEY/NVRTC.bin`.
///
/// Threads, processes and machines may share a folder, because a file appears whole or not at all.
/// Writing throws `ErrorKind::io`.
class Cache {
public:
    /// An empty `root` means that there is nowhere to keep a cache.
    explicit Cache(std::filesystem::path root) : root_(std::move(root)) {}

    [[nodiscard]] const std::filesystem::path& root() const { return root_; }

    /// Those that should hold an entry for this key, damaged or not.
    [[nodiscard]] std::vector<std::filesystem::path> files(const std::string& key) const;

    /// What cannot be read, or fails its checksum, is not there.
    [[nodiscard]] std::vector<Entry> find(const std::string& key) const;

    /// Whether an entry's file lies in this folder.
    [[nodiscard]] bool holds(const std::filesystem::path& file) const {
        return file.parent_path().parent_path() == root_ / kFormatFolder;
    }

    /// Returns the file.
    std::filesystem::path store(const Entry& entry) const;

    /// Waits, though not for ever, until nobody else is compiling this key.
    [[nodiscard]] os::FileLock take_turn(const std::string& key) const;

    /// Writes a file and removes it again.
    void check_writable() const;

    /// Keeps a source that did not compile, with its headers beside it, and returns its path.
    [[nodiscard]] std::filesystem::path save_rejected(const std::string& key, const Request& request) const;

private:
    /// `name` is relative to the format's folder.
    std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

    std::filesystem::path root_;
};

}  // namespace kiln::detail::jit
