// Which code an NVRTC should emit for a GPU, and which drivers can load it. Versions are as in cuda_version.hpp.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln::detail::jit {

/// How well a target suits a GPU, from worst to best.
enum class Fit {
    none,
    ptx,          ///< PTX of an older architecture, which the driver compiles when it loads it.
    older_minor,  ///< A cubin for an earlier GPU of the same major version.
    exact,
};

struct Target {
    Fit fit = Fit::none;
    std::string arch = {};     ///< What NVRTC is asked for. Always a real one, so that ptxas checks and reports.
    std::string problem = {};  ///< Why nothing fits. It continues a sentence that begins with the compiler's name.
};

/// 90 for `sm_90`, `sm_90a` and `compute_90`. Throws `ErrorKind::argument` for what is no architecture.
int arch_number(std::string_view arch);

/// What a compiler that knows an architecture makes of it: PTX for `compute_80`, and else its own cubin.
Fit best_fit(std::string_view arch);

/// Why CUDA does not run code for `arch` on a GPU of some compute capability. Empty if it does.
std::string running_problem(std::string_view arch, int gpu);

/// Without a driver to go by, anything will do.
bool driver_can_load(Fit fit, int nvrtc_version, std::optional<int> driver_version);

/// Why this NVRTC's output is of no use to this driver, worded like `Target::problem`. Empty if it is of use.
std::string driver_problem(Fit fit, int nvrtc_version, std::optional<int> driver_version);

Target choose_target(std::string_view arch, int nvrtc_version, std::span<const int> nvrtc_archs,
                     std::optional<int> driver_version);

}  // namespace kiln::detail::jit
