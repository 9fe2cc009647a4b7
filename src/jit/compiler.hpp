// Source to cubin, through the disk cache. Knows nothing of networks.
#pragma once

#include <kiln/error.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail::jit {

class Bundle;

struct Header {
    std::string name;  ///< As an `#include` spells it.
    std::string text;
};

/// Everything that shapes a cubin.
struct Request {
    using Advice = std::function<std::string()>;

    std::string name;  ///< What logs call the source.
    std::string source;
    std::vector<Header> headers = {};
    std::vector<std::string> defines = {};  ///< `NAME` or `NAME=VALUE`.
    std::vector<std::filesystem::path> include_dirs = {};
    std::string arch;  ///< `sm_86`, `sm_90a`, or `compute_80` for PTX.
    bool debug = false;
    bool line_info = false;
    std::vector<std::string> options = {};  ///< The user's, for NVRTC.
    std::string include_id = {};            ///< If not empty, it stands for `include_dirs` in the key.
    bool minimal = false;                   ///< It needs no textures and no CUDA runtime, and so compiles sooner.
    Advice advice = {};                     ///< Says more, if it can be neither found nor compiled.
};

struct KernelResources {
    std::string name;
    int registers = 0;
    int stack_bytes = 0;
    int spill_bytes = 0;  ///< Stores and loads together.
    int static_shared_bytes = 0;
    std::vector<int> parameter_bytes;  ///< The size of each of its parameters.
};

struct Binary {
    std::string image;     ///< A cubin, or PTX for a GPU that NVRTC is too old to know.
    std::string arch;      ///< What it was really built for: `sm_86`, `compute_90`.
    std::string compiler;  ///< NVRTC's full version.
    std::string log;
    std::vector<KernelResources> kernels;
    bool cached = false;  ///< No compile was needed.
};

/// A place in the cache for a short text. It is checked, trusted, listed and evicted as a binary is.
struct Note {
    std::string name;  ///< What logs and listings call it.
    std::string arch;
    std::string subject;  ///< With `arch`, this finds it.
};

struct BuildOptions {
    /// The driver that must load the result, as `cuDriverGetVersion` gives it. None when only warming.
    std::optional<int> driver_version = {};
    bool must_store = false;  ///< A cache that cannot be written is an error, not a warning.
    /// Receives each result. So that it is the same whatever the cache holds, no other NVRTC's entries are used.
    Bundle* bundle = nullptr;
};

struct CompilerOptions {
    std::filesystem::path cache_dir = {};
    std::filesystem::path nvrtc = {};
    Log log = {};
    bool cache_only = false;  ///< These five are as in `EngineOptions`.
    std::vector<std::filesystem::path> cache_read_dirs = {};
    std::uint64_t cache_max_bytes = 0;
    std::filesystem::path bundle = {};
    std::span<const std::byte> bundle_bytes = {};
};

/// What `kiln doctor` shows. A `problem` is empty if there is none, and else says how to mend it.
struct CompilerStatus {
    std::filesystem::path nvrtc;
    std::string nvrtc_version;
    std::string nvrtc_problem;
    std::filesystem::path cache_dir;
    std::string cache_problem;
};

/// Thread-safe. Making one reads the environment and the bundle: NVRTC is loaded by the first miss.
class Compiler {
public:
    explicit Compiler(CompilerOptions options);
    ~Compiler();

    [[nodiscard]] Binary build(const Request& request, const BuildOptions& options = {}) const;

    /// The same for several, whose misses compile side by side. Only the caller's thread logs.
    [[nodiscard]] std::vector<Binary> build_all(std::span<const Request> requests,
                                                const BuildOptions& options = {}) const;

    /// Whether none of them would need a compile.
    [[nodiscard]] bool holds(std::span<const Request> requests, const BuildOptions& options) const;

    /// Whether compiling is allowed, and some NVRTC suits. It loads that.
    [[nodiscard]] bool can_compile(std::string_view arch, const BuildOptions& options) const;

    /// Compiles those that are not in the cache. False if that fails.
    [[nodiscard]] bool can_build(std::span<const Request> requests, const BuildOptions& options) const;

    /// Empty if nothing was kept. If something was, `copy` receives it.
    [[nodiscard]] std::string recall(const Note& note, Bundle* copy = nullptr) const;

    /// These two throw if the cache cannot be written, or may not be.
    void keep(const Note& note, std::string text) const;
    void check_writable() const;

    [[nodiscard]] CompilerStatus status(std::optional<int> driver_version) const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace kiln::detail::jit
