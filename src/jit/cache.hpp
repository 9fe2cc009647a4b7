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
    explicit Cache(std::filesystem::path root);

    [[nodiscard]] const std::filesystem::path& root() const { return root_; }

    /// Closes the default folder to other users, since entries hold a kernel's defines and parts of its source.
    void keep_private() const;

    /// Why strangers could have made `path`, a file or folder in here. Empty if they could not.
    [[nodiscard]] std::string distrust(const std::filesystem::path& path) const;

    /// The same for the whole folder, which is then neither read nor written.
    [[nodiscard]] std::string distrust() const;

    /// Those that should hold an entry for this key, damaged or not.
    [[nodiscard]] std::vector<std::filesystem::path> files(const std::string& key) const;

    /// What cannot be read, is not trusted or fails its checksum, is not there.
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

    /// Keeps a source that did not compile, with its headers, for this user alone. Returns its path.
    [[nodiscard]] std::filesystem::path save_rejected(const std::string& key, const Request& request) const;

private:
    /// `name` is relative to the format's folder.
    std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes, os::Audience readers) const;

    [[nodiscard]] bool is_personal() const;
    [[nodiscard]] os::Audience audience() const { return is_personal() ? os::Audience::owner : os::Audience::readers; }

    std::filesystem::path root_;
    std::filesystem::path personal_;
};

}  // namespace kiln::detail::jit
