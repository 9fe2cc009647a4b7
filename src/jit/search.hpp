// Which NVRTC to use.
#pragma once

#include "jit/nvrtc.hpp"
#include "jit/target.hpp"

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail::jit {

/// The libraries on this machine, in order of preference. A bare name is for the system's loader. Loads nothing.
std::vector<std::filesystem::path> installed_nvrtcs();

/// Tells builds of NVRTC apart, wherever they are copied, without loading them. Nothing if there is no such file.
std::optional<std::string> nvrtc_identity(const std::filesystem::path& library);

struct Toolchain {
    const Nvrtc* nvrtc = nullptr;
    Target target = {};
};

/// The first candidate that knows `arch`, else the one that comes nearest; without `arch`, the first that suits the
/// driver. Throws `ErrorKind::unavailable` with what is wrong with each.
Toolchain choose_toolchain(const std::vector<std::filesystem::path>& candidates, std::optional<std::string_view> arch,
                           std::optional<int> driver_version);

}  // namespace kiln::detail::jit
