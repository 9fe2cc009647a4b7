#include "jit/target.hpp"

#include "base/cuda_version.hpp"
#include "base/fail.hpp"
#include "jit/text.hpp"

#include <algorithm>
#include <array>

namespace kiln::detail::jit {
namespace {

// Tegra chips lie between the others in number, but their cubins run nowhere else.
bool is_tegra(int arch) {
    constexpr std::array kTegra = {53, 62, 72, 87, 101, 110};
    return std::find(kTegra.begin(), kTegra.end(), arch) != kTegra.end();
}

Target nearest_target(std::string_view arch, std::span<const int> known) {
    const int wanted = arch_number(arch);
    int older = 0;
    for (const int number : known) {
        if (number == wanted) return {.fit = best_fit(arch), .arch = fmt::format("sm_{}", after(arch, "_"))};
        if (number < wanted && !is_tegra(number)) older = std::max(older, number);
    }
    if (older == 0) return {.problem = fmt::format("does not compile for a GPU as old as {}", arch)};
    const std::string nearest = fmt::format("sm_{}", older);
    const bool runs_cubin = best_fit(arch) == Fit::exact && running_problem(nearest, wanted).empty();
    return {.fit = runs_cubin ? Fit::older_minor : Fit::ptx, .arch = nearest};
}

}  // namespace

int arch_number(std::string_view arch) {
    const int number = leading_number(after(arch, "_")).value_or(0);
    for (const char* form : {"sm_{}", "sm_{}a", "sm_{}f", "compute_{}"}) {
        if (number >= 10 && number < 1000 && arch == fmt::format(fmt::runtime(form), number)) return number;
    }
    fail(ErrorKind::argument, "'{}' is not a GPU architecture; expected one such as sm_86 or sm_90a", arch);
}

Fit best_fit(std::string_view arch) {
    return arch.starts_with("compute_") ? Fit::ptx : Fit::exact;
}

std::string running_problem(std::string_view arch, int gpu) {
    const int built = arch_number(arch);
    if (built == gpu) return {};
    if (built > gpu) return "it is for a later GPU";
    if (best_fit(arch) == Fit::ptx) return {};
    if (arch.ends_with('a')) return fmt::format("it uses instructions that only sm_{} has", built);
    if (built / 10 != gpu / 10) return "a cubin runs only on GPUs of its own major version";
    if (is_tegra(built) || is_tegra(gpu)) return "a Tegra chip shares no cubins with other GPUs";
    return {};
}

bool driver_can_load(Fit fit, int nvrtc_version, std::optional<int> driver_version) {
    if (!driver_version) return true;
    if (fit == Fit::ptx) return nvrtc_version <= *driver_version;
    return cuda_major(nvrtc_version) <= cuda_major(*driver_version);
}

std::string driver_problem(Fit fit, int nvrtc_version, std::optional<int> driver_version) {
    if (!driver_version || driver_can_load(fit, nvrtc_version, driver_version)) return {};
    return fmt::format("{} too new for the driver, which supports CUDA {}",
                       fit == Fit::ptx ? "would make PTX, which is" : "is", cuda_version_text(*driver_version));
}

Target choose_target(std::string_view arch, int nvrtc_version, std::span<const int> nvrtc_archs,
                     std::optional<int> driver_version) {
    Target target = nearest_target(arch, nvrtc_archs);
    const std::string problem = driver_problem(target.fit, nvrtc_version, driver_version);
    if (!problem.empty()) return {.problem = problem};
    return target;
}

}  // namespace kiln::detail::jit
