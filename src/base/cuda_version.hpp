// CUDA writes a version as 1000 * major + 10 * minor, for drivers and compilers alike.
#pragma once

#include <fmt/core.h>

#include <string>

namespace kiln::detail {

/// The oldest driver and NVRTC that kiln works with.
constexpr int kOldestCuda = 12000;

constexpr int cuda_version(int major, int minor) {
    return 1000 * major + 10 * minor;
}

constexpr int cuda_major(int version) {
    return version / 1000;
}

inline std::string cuda_version_text(int version) {
    return fmt::format("{}.{}", cuda_major(version), version % 1000 / 10);
}

}  // namespace kiln::detail
