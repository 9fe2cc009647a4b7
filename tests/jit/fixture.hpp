#pragma once

#include "jit/compiler.hpp"
#include "support/failure.hpp"
#include "support/temp_dir.hpp"

#include <doctest/doctest.h>

#include <string>
#include <vector>

namespace kiln::test {

using namespace detail::jit;  // NOLINT(google-build-using-namespace): only these tests include this file.
namespace fs = std::filesystem;

inline bool holds(std::string_view text, std::string_view phrase) {
    return text.find(phrase) != std::string_view::npos;
}

/// A cache of its own, a request to vary, and what was logged.
struct Workshop {
    TempDir folder;
    fs::path cache = folder.path() / "cache [1]";
    Request request = {
        .name = "fill.cu", .source = "extern \"C\" __global__ void fill(int* p) { *p = 7; }", .arch = "sm_80"};
    std::vector<std::string> notes;
    std::vector<std::string> warnings;

    Compiler compiler(const fs::path& nvrtc = {}) {
        const auto log = [this](LogLevel level, std::string_view line) {
            (level == LogLevel::warning ? warnings : notes).emplace_back(line);
        };
        return Compiler({.cache_dir = cache, .nvrtc = nvrtc, .log = log});
    }

    /// With a new compiler, so that only the disk remembers.
    Binary build(const BuildOptions& options = {}) { return compiler().build(request, options); }

    /// The one file in the cache.
    [[nodiscard]] fs::path entry_file() const {
        std::vector<fs::path> files;
        for (const auto& item : fs::recursive_directory_iterator(cache)) {
            if (item.is_regular_file()) files.push_back(item);
        }
        REQUIRE(files.size() == 1);
        return files[0];
    }
};

}  // namespace kiln::test
