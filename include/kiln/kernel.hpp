#pragma once

#include <kiln/config.hpp>
#include <kiln/view.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace kiln {

namespace detail {
struct Access;
struct KernelState;

struct Argument {
    const void* value;
    std::size_t bytes;
};
}  // namespace detail

class Model;

/// A device function for `Engine::compile` to declare. Only the config is compiled in: any model of it can be passed.
struct NamedModel {
    /// With `outputs`, the function gives only those, in the graph's order, and computes only what they need.
    NamedModel(std::string function_name, Config description, const std::vector<std::string>& outputs = {});
    NamedModel(std::string function_name, const Model& model, const std::vector<std::string>& outputs = {});

    std::string name;
    Config config;
};

/// A file for the source to include, given as text.
struct SourceHeader {
    std::string name;  ///< As an `#include` spells it.
    std::string text;
};

struct CompileOptions {
    std::string name = "kernel.cu";                        ///< What error messages call the source.
    std::vector<std::string> defines = {};                 ///< `NAME` or `NAME=VALUE`.
    std::vector<std::filesystem::path> include_dirs = {};  ///< Their contents are part of the cache key.
    std::vector<NamedModel> models = {};
    std::vector<SourceHeader> headers = {};
    std::vector<std::string> options = {};  ///< For NVRTC, such as `--use_fast_math`.
    /// Stands for the contents of `include_dirs` in the cache key, so that a hit does not need the folders.
    std::string include_id = {};
};

/// What a kernel receives as `kiln::Params`, from `Model::device_params`. Its contents are not promised.
struct DeviceParams {
    std::array<std::uint64_t, 5> opaque = {};
};

/// What a kernel receives as `kiln::TrainerParams`, from `Trainer::device_params`.
struct TrainerDeviceParams {
    DeviceParams weights = {};  ///< Alone, they serve as `kiln::Params`.
    std::array<std::uint64_t, 12> queue = {};
};

/// A grid or block size: a count, or `{x, y}`, or `{x, y, z}`.
struct Dim3 {
    std::int64_t x = 1;
    std::int64_t y = 1;
    std::int64_t z = 1;

    Dim3() = default;

    template <std::integral X, std::integral Y = int, std::integral Z = int>
    Dim3(X width, Y height = 1, Z depth = 1)
        : x(static_cast<std::int64_t>(width)),
          y(static_cast<std::int64_t>(height)),
          z(static_cast<std::int64_t>(depth)) {}
};

struct LaunchOptions {
    Dim3 grid = {};
    Dim3 block = {};
    std::size_t shared_bytes = 0;
    Stream stream = nullptr;
};

/// What the compiler gave a kernel. For PTX, these are the figures of the architecture that it was made for.
struct KernelResources {
    int registers = 0;     ///< These three are for a thread.
    int stack_bytes = 0;   ///< Spilled registers, and arrays that are indexed at run time.
    int spill_bytes = 0;   ///< Stores and loads together.
    int shared_bytes = 0;  ///< Those that it declares, without `LaunchOptions::shared_bytes`.
};

/// In device memory.
struct KernelVariable {
    void* data = nullptr;
    std::size_t bytes = 0;
};

/// One of the user's own kernels, from `Engine::compile`. Copies share it.
class Kernel {
public:
    /// Queues the kernel. Each argument must have the type of its parameter.
    template <class... Arguments>
    void launch(const LaunchOptions& options, const Arguments&... arguments) const {
        static_assert((std::is_trivially_copyable_v<Arguments> && ...), "kernel arguments are copied as bytes");
        // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer argument is meant to be copied as a pointer.
        const std::array<detail::Argument, sizeof...(Arguments)> packed{{{&arguments, sizeof(Arguments)}...}};
        launch_packed(options, packed);
    }

    [[nodiscard]] KernelResources resources() const;

    /// Its `CUfunction`, which is valid for as long as the engine's context lives.
    [[nodiscard]] void* function() const;

    /// A `__device__` or `__constant__` variable of its source. In one context, all the kernels that come from the same
    /// source and options share it.
    [[nodiscard]] KernelVariable variable(std::string_view name) const;

private:
    friend struct detail::Access;
    explicit Kernel(std::shared_ptr<detail::KernelState> state);
    void launch_packed(const LaunchOptions& options, std::span<const detail::Argument> arguments) const;

    std::shared_ptr<detail::KernelState> state_;
};

}  // namespace kiln
