#pragma once

#include "jit/compiler.hpp"
#include "jit/target.hpp"

#include <filesystem>
#include <string>
#include <vector>

namespace kiln::detail::jit {

/// What one NVRTC made of one request.
struct Entry {
    std::string key;    ///< From `request_key`.
    std::string nvrtc;  ///< From `nvrtc_identity`.
    int nvrtc_version = 0;
    Fit fit = Fit::exact;
    std::string passed_over;  ///< Unless the fit is exact: the identities of the libraries that did no better.
    Binary binary;
};

/// Entries on disk, each one file: `ROOT/FORMAT/KEY/NVRTC.bin`.
///
/// Threads, processes and machines may share a folder without locks, because a file appears whole or not at all.
/// What cannot be read, or fails its checksum, is not there. Writing throws `ErrorKind::io`.
class Cache {
public:
    /// An empty `root` means `KILN_CACHE_DIR`, else the user's cache folder.
    explicit Cache(const std::filesystem::path& root);

    /// Empty if there is nowhere to keep a cache.
    [[nodiscard]] const std::filesystem::path& root() const { return root_; }

    [[nodiscard]] std::vector<Entry> find(const std::string& key) const;
    void store(const Entry& entry) const;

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
