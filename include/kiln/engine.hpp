#pragma once

#include <kiln/bundle.hpp>
#include <kiln/config.hpp>
#include <kiln/error.hpp>
#include <kiln/kernel.hpp>
#include <kiln/view.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

namespace detail {
struct Access;
class EngineState;
}  // namespace detail

/// This release, as `major.minor.patch`.
std::string_view version();

/// The architectures that kiln has plans for: `sm_75`, `sm_80` and so on.
std::vector<std::string> architectures();

/// What warming for `all` means: those that have the configs' precisions, and PTX for the GPUs that are yet to come.
std::vector<std::string> all_targets(std::span<const Config> configs = {});

/// What gets compiled. Later releases add members, off by default.
struct Passes {
    bool infer = true;      ///< `Model::infer` and `Model::forward`.
    bool train = false;     ///< Everything that `Trainer` does.
    bool backward = false;  ///< `Model::backward` and `Model::infer_with_gradient`. Warming it also serves `Adam`.
    bool second = false;    ///< `Model::backward_backward`.
    bool counted = false;   ///< The other passes, also for calls that have a `row_count`.
};

/// Where an engine gets its device memory. Both run with the engine's context current, on any thread that uses it.
struct Allocator {
    /// Returns memory aligned to 256 bytes that any stream may use at once, or null if there is no room.
    std::function<void*(std::size_t bytes)> allocate = {};
    /// Work that kiln queued may still be using the memory, as with `cudaFree`. It must not throw.
    std::function<void(void* memory, std::size_t bytes)> free = {};
};

struct EngineOptions {
    /// `cuda` (the context that is current at first use, else GPU 0), `cuda:N` or `cpu`. None falls back to another.
    std::string device = "cuda";
    std::filesystem::path cache_dir = {};  ///< Empty: `KILN_CACHE_DIR`, else the user's cache folder.
    std::filesystem::path nvrtc = {};      ///< The compiler library. Empty: `KILN_NVRTC`, else search for one.
    bool debug = false;                    ///< Compile kernels for a debugger (`-G`).
    Log log = {};
    bool line_info = false;   ///< Compile kernels for a profiler (`-lineinfo`).
    bool cache_only = false;  ///< Never compile: a miss is an error. `KILN_CACHE_ONLY=1` sets it too.
    /// Searched after `cache_dir`, and never written. Empty: those in `KILN_CACHE_READ_DIRS`.
    std::vector<std::filesystem::path> cache_read_dirs = {};
    std::uint64_t cache_max_bytes = 0;  ///< Of `cache_dir`. 0: `KILN_CACHE_MAX_BYTES`, else 2 GiB.
    Allocator allocator = {};           ///< Empty: the driver's.
    bool untuned = false;               ///< Ignore what `Engine::tune` has kept. `KILN_UNTUNED=1` sets it too.
    std::filesystem::path bundle = {};  ///< Compiled code that is searched before the cache. Empty: `KILN_BUNDLE`.
    std::span<const std::byte> bundle_bytes = {};  ///< The same in memory, unless null. The engine keeps a copy.
};

struct TargetOptions {
    /// Such as `sm_86`, or `compute_80` for PTX that every later GPU runs; it then needs no GPU. Empty: the engine's
    /// GPU.
    std::string arch = {};
    Passes passes = {};
    Bundle* bundle = nullptr;  ///< For `Engine::warm`: receives the code, which then need not fit in the cache.
};

struct WarmResult {
    int compiled = 0;  ///< Units that NVRTC built.
    int cached = 0;    ///< Units that the cache already had.
};

struct TuneProgress {
    std::string_view pass;  ///< `inference`, `training` or `second_order`.
    int candidates = 0;     ///< Tried so far for that pass.
    double seconds = 0;     ///< Since the call began.
};

struct TuneOptions {
    Passes passes = {};
    double seconds = 60;  ///< For all the passes together. Candidates that have begun to compile by then are finished.
    /// Up to four sizes of batch. Empty: 2^14 rows, and 2^20 for inference or 2^18 for the other passes.
    std::vector<std::int64_t> rows = {};
    /// Dense rows of real input in host memory, in their real order. Empty: random ones. They repeat to fill a batch.
    std::span<const float> sample = {};
    /// Called after each candidate. If it throws, tuning stops, and only passes that were finished are kept.
    std::function<void(const TuneProgress&)> progress = {};
};

struct CheckOptions {
    std::uint32_t seed = 1337;
    std::int64_t rows = 0;  ///< 0: a ragged count, larger than one wave of blocks.
    Passes passes = {};
};

struct StreamOptions {
    Stream stream = nullptr;
};

/// A device, a compiler and a cache. Copies share them, and whatever is made from an engine keeps them alive.
///
/// Every call is thread-safe. CUDA is first touched by a call that needs the GPU, and NVRTC by a cache miss.
class Engine {
public:
    Engine();
    explicit Engine(const EngineOptions& options);

    /// Compiles CUDA source through the cache and loads its `extern "C"` kernel `entry`.
    [[nodiscard]] Kernel compile(std::string_view source, std::string_view entry,
                                 const CompileOptions& options = {}) const;

    /// Compiles a config into the cache without loading it. Fails if the cache cannot be written.
    WarmResult warm(const Config& config, const TargetOptions& target = {}) const;

    /// The same for what `compile` would build, and for the inference of each model.
    WarmResult warm(std::string_view source, std::string_view entry, const CompileOptions& options = {},
                    const TargetOptions& target = {}) const;

    /// Times other plans for a config on this GPU, and keeps the fastest in the cache. Models that are made later, in
    /// any process, use them. JSON: the winners, and each candidate's times.
    std::string tune(const Config& config, const TuneOptions& options = {}) const;

    /// The CUDA source generated for a config: each unit that the passes need, one after another.
    [[nodiscard]] std::string source(const Config& config, const TargetOptions& target = {}) const;

    /// A header that declares a model's device functions, for programs that compile their own kernels. It needs no GPU,
    /// and serves any. Naming one, such as `sm_89`, gives the arithmetic that is quickest there.
    [[nodiscard]] std::string header(const NamedModel& model, const std::string& arch = {}) const;

    /// JSON: the resolved config, the parameter layout, the plan, and each kernel's registers and spills.
    [[nodiscard]] std::string inspect(const Config& config, const TargetOptions& target = {}) const;

    /// JSON: the registers, spills and shared memory of what `compile` would build.
    [[nodiscard]] std::string inspect(std::string_view source, std::string_view entry,
                                      const CompileOptions& options = {}, const TargetOptions& target = {}) const;

    /// JSON: how far this device's results lie from the double-precision reference, on seeded data.
    [[nodiscard]] std::string check(const Config& config, const CheckOptions& options = {}) const;

    /// JSON: the driver, GPU, NVRTC and cache that were found, and how to mend what was not.
    [[nodiscard]] std::string diagnose() const;

    /// Opens the device and returns its name. Throws `ErrorKind::unavailable` if it is not there.
    [[nodiscard]] std::string device_name() const;

    /// Waits for all work queued on a stream.
    void synchronize(const StreamOptions& options = {}) const;

    /// The seconds that the device spends on what `work` queues on a stream, measured by events.
    double time(const std::function<void()>& work, const StreamOptions& options = {}) const;

private:
    friend struct detail::Access;
    explicit Engine(std::shared_ptr<detail::EngineState> state);

    std::shared_ptr<detail::EngineState> state_;
};

}  // namespace kiln
