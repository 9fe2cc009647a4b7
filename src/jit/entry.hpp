#pragma once

#include "jit/compiler.hpp"
#include "jit/key.hpp"
#include "jit/target.hpp"

#include <filesystem>
#include <optional>
#include <string>

namespace kiln::detail::jit {

/// What one NVRTC made of one request.
struct Entry {
    std::string name;  ///< Of the request that first asked for it.
    Recipe recipe;
    std::string nvrtc;  ///< From `nvrtc_identity`.
    int nvrtc_version = 0;
    Fit fit = Fit::exact;
    std::string passed_over;  ///< Unless the fit is exact: the identities of the libraries that did no better.
    Binary binary;
    std::filesystem::path file;  ///< Where it was read. Empty if it is only in memory.
};

std::string encode(const Entry& entry);

/// Nothing unless it passes its checksum.
std::optional<Entry> decode_entry(std::string_view bytes);

/// Nothing unless the file can be read, passes its checksum, and has the folder of its key and the name of its NVRTC.
std::optional<Entry> read_entry(const std::filesystem::path& file);

}  // namespace kiln::detail::jit
