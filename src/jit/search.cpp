#include "jit/search.hpp"

#include "base/cuda_version.hpp"
#include "base/digest.hpp"
#include "base/fail.hpp"
#include "base/os.hpp"
#include "jit/fields.hpp"
#include "jit/text.hpp"

#include <set>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

fs::path folder_in(const char* variable) {
    return os::path_of(os::environment(variable));
}

class Search {
public:
    /// Looks in the folders below `root` that match a pattern, later names first. An empty `root` is an unset variable.
    void folders(const fs::path& root, const std::string& pattern) {
        if (root.empty()) return;
        const char* name = os::kIsWindows ? "nvrtc64_??0_0.dll" : "libnvrtc.so.[1-9][0-9]";
        const std::vector<fs::path> files = os::glob(root, pattern + name);
        for (auto file = files.rbegin(); file != files.rend(); ++file) {
            std::error_code error;
            const fs::path real = fs::canonical(*file, error);
            if (!error && seen_.insert(real).second) found_.push_back(fs::absolute(*file, error));
        }
    }

    /// CUDA 12's wheel installs to `nvidia/cuda_nvrtc`, and CUDA 13's to `nvidia/cu13`.
    void wheels(const fs::path& root, const std::string& packages) {
        folders(root, packages + (os::kIsWindows ? "nvidia/cu1?/bin/x86_64/" : "nvidia/cu[0-9][0-9]/lib/"));
        folders(root, packages + (os::kIsWindows ? "nvidia/cuda_nvrtc/bin/" : "nvidia/cuda_nvrtc/lib/"));
    }

    void listed_in(const char* variable) {
        const std::string list = os::environment(variable);
        for (const std::string_view folder : split(list, os::kListSeparator)) folders(os::path_of(folder), "");
    }

    void loader() { found_.insert(found_.end(), {"libnvrtc.so.13", "libnvrtc.so.12"}); }

    [[nodiscard]] const std::vector<fs::path>& found() const { return found_; }

private:
    std::vector<fs::path> found_;
    std::set<fs::path> seen_;
};

void search_linux(Search& search) {
    for (const char* toolkit : {"CUDA_HOME", "CUDA_PATH"}) search.folders(folder_in(toolkit), "lib*/");
    search.folders("/usr/local", "cuda/lib*/");
    search.folders("/usr/local", "cuda-*/lib*/");
    search.listed_in("LD_LIBRARY_PATH");
    for (const char* folder : {"usr/lib/*-linux-gnu/", "usr/lib64/", "usr/lib/", "opt/cuda/lib64/"}) {
        search.folders("/", folder);
    }
    search.loader();

    const fs::path conda = folder_in("CONDA_PREFIX");
    search.folders(conda, "lib/");

    const std::string packages = "lib*/python3*/*-packages/";
    search.wheels(folder_in("VIRTUAL_ENV"), packages);
    search.wheels(conda, packages);
    search.wheels(folder_in("HOME"), ".local/" + packages);
    search.wheels("/usr/local", packages);
    search.wheels("/usr", packages);
}

// CUDA 13 moved its libraries from `bin` to `bin/x64`.
void search_windows(Search& search) {
    const auto toolkit = [&](const fs::path& root, const std::string& below) {
        search.folders(root, below + "bin/x64/");
        search.folders(root, below + "bin/");
    };
    search.folders(os::executable_path().parent_path(), "");
    for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) toolkit(folder_in(variable), "");
    toolkit(folder_in("ProgramFiles"), "NVIDIA GPU Computing Toolkit/CUDA/v*/");
    search.listed_in("PATH");
    toolkit(folder_in("CONDA_PREFIX"), "Library/");
    for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
        search.wheels(folder_in(variable), "Lib/site-packages/");
    }
}

Target try_target(const Nvrtc& nvrtc, std::optional<std::string_view> arch, std::optional<int> driver_version) {
    if (arch) return choose_target(*arch, nvrtc.version(), nvrtc.archs(), driver_version);
    const std::string problem = driver_problem(Fit::exact, nvrtc.version(), driver_version);
    return {.fit = problem.empty() ? Fit::exact : Fit::none, .problem = problem};
}

}  // namespace

std::vector<fs::path> installed_nvrtcs() {
    Search search;
    const fs::path program = os::executable_path();
    if (!program.empty()) search.wheels(program.parent_path().parent_path(), "nvrtc/");

    (os::kIsWindows ? search_windows : search_linux)(search);
    return search.found();
}

std::optional<std::string> nvrtc_identity(const fs::path& library) {
    std::error_code error;
    const std::uintmax_t size = fs::file_size(library, error);
    if (error) return std::nullopt;
    return digest(FieldWriter().text(os::linker_notes(library)).number(size).bytes());
}

Toolchain choose_toolchain(const std::vector<fs::path>& candidates, std::optional<std::string_view> arch,
                           std::optional<int> driver_version) {
    Toolchain best;
    std::string problems;
    for (const fs::path& candidate : candidates) {
        Toolchain next;
        try {
            next.nvrtc = &Nvrtc::open(candidate);
        } catch (const Error& error) {
            // A bare name is only a guess, so its absence is no news.
            if (candidate.has_parent_path()) problems += fmt::format("\n  {} {}", os::text_of(candidate), error.what());
            continue;
        }
        next.target = try_target(*next.nvrtc, arch, driver_version);
        if (next.target.fit == best_fit(arch.value_or(""))) return next;
        if (next.target.fit > best.target.fit) best = next;
        const std::string problem = fmt::format("\n  {} (NVRTC {}) {}", os::text_of(next.nvrtc->file()),
                                                next.nvrtc->full_version(), next.target.problem);
        if (problems.find(problem) == std::string::npos) problems += problem;
    }
    if (best.nvrtc) return best;

    const bool needs_12 = !driver_version || cuda_major(*driver_version) == 12;
    fail(ErrorKind::unavailable, "{}\nInstall one with `pip install {}`, or set KILN_NVRTC to the path of {}.",
         problems.empty() ? "NVRTC, the CUDA compiler library, was not found." : "no usable NVRTC:" + problems,
         needs_12 ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc",
         os::kIsWindows ? "an nvrtc64 DLL" : "a libnvrtc.so");
}

}  // namespace kiln::detail::jit
