#pragma once

#include "base/digest.hpp"
#include "jit/cache.hpp"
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

    CompilerOptions settings = {};  ///< Apart from the folder, the NVRTC and the log.

    Compiler compiler(const fs::path& nvrtc = {}) {
        CompilerOptions options = settings;
        options.cache_dir = cache;
        options.nvrtc = nvrtc;
        options.log = [this](LogLevel level, std::string_view line) {
            (level == LogLevel::warning ? warnings : notes).emplace_back(line);
        };
        return Compiler(options);
    }

    [[nodiscard]] Recipe recipe() const { return recipe_of(request, {&cache, 1}); }
    [[nodiscard]] std::string key() const { return recipe().key(); }

    /// Leaves an entry as another machine's compiler would, with the compiler's name for an image.
    fs::path plant(const std::string& nvrtc = "planted", int version = 12000, Fit fit = Fit::exact) const {
        Entry entry;
        entry.name = request.name;
        entry.recipe = recipe();
        entry.nvrtc = detail::digest(nvrtc);
        entry.binary.image = entry.binary.compiler = nvrtc;
        entry.nvrtc_version = version;
        entry.fit = fit;
        return Cache(cache).store(entry);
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
