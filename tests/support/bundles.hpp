// Engines that have a bundle and nothing else, as an application that ships one does.
#pragma once

#include <kiln/kiln.hpp>

#include "support/cache_folder.hpp"

#include <cstddef>
#include <string>
#include <vector>

namespace kiln::test {

inline std::vector<std::byte> bundle_of(const Config& config, const std::vector<std::string>& archs,
                                        const Passes& passes = {}) {
    const Engine builder({.cache_dir = cache_folder()});
    Bundle bundle;
    for (const std::string& arch : archs) builder.warm(config, {.arch = arch, .passes = passes, .bundle = &bundle});
    return bundle.save_to_memory();
}

inline Engine shipped_engine(const std::vector<std::byte>& bundle, Log log = {}) {
    return Engine({.device = "cuda:0",
                   .cache_dir = cache_folder() / "absent",
                   .nvrtc = "/absent/libnvrtc.so",
                   .log = std::move(log),
                   .bundle_bytes = bundle});
}

/// For a GPU that nobody named.
inline Engine ptx_engine(const Config& config, const Passes& passes = {}) {
    return shipped_engine(bundle_of(config, {"compute_80"}, passes));
}

}  // namespace kiln::test
