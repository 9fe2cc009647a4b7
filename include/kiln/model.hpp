#pragma once

#include <kiln/config.hpp>
#include <kiln/engine.hpp>
#include <kiln/memory.hpp>
#include <kiln/view.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

namespace detail {
struct Access;
class ModelState;
}  // namespace detail

/// tiny-cuda-nn's two ways from a seed to initial parameters: that of its PyTorch classes, and its C++ trainer's.
enum class Seeding { module, trainer };  // On one line, as nvcc warns of a line that begins with `module`.

struct ModelOptions {
    std::uint64_t seed = 1337;
    Seeding seeding = Seeding::module;
    /// The caller's device memory for the flat vector, aligned to 16 bytes. It must outlive the model's use of it.
    float* params = nullptr;
    bool initialize = true;   ///< False keeps the values that `params` holds.
    Stream stream = nullptr;  ///< Writing the initial values to `params` follows the work queued here.
};

struct PrepareOptions {
    Passes passes = {};
    Stream stream = nullptr;     ///< The stream whose scratch is set aside.
    bool own_workspace = false;  ///< Calls will bring their own, so set none aside.
    bool own_gradients = false;  ///< The same for `param_gradients`.
    std::int64_t max_rows = 0;   ///< Of a call, so that no more scratch is set aside than those need. 0: any number.
    std::vector<std::string> outputs = {};  ///< For calls that name only these. Empty: for those that take all.
};

struct InferOptions {
    Stream stream = nullptr;
    Workspace* workspace = nullptr;  ///< Null: the engine's models share one for each stream.
    /// Of a grid's L levels, those from `max_level * L + 0.001` on give zeros.
    float max_level = std::numeric_limits<float>::infinity();
    const float* row_max_level = nullptr;  ///< In device memory, one for each row, in place of `max_level`.
    /// In device memory: a factor for each of `Config::n_level_weights` grid levels. Empty: all are 1.
    std::span<const float> level_weights = {};
    /// In device memory: how many rows the call has, up to those of its views. Later rows are not read or written.
    const std::int32_t* row_count = nullptr;
};

/// What a call does to the model's parameter gradients.
enum class Gradients { overwrite, accumulate, skip };

struct BackwardOptions {
    Stream stream = nullptr;
    Workspace* workspace = nullptr;
    float max_level = std::numeric_limits<float>::infinity();
    const float* row_max_level = nullptr;
    Views input_gradient = {};  ///< Shaped like the input. Without one, none is computed.
    Gradients gradients = Gradients::overwrite;
    /// The caller's device memory, aligned to 16 bytes, in place of the model's own parameter gradients.
    float* param_gradients = nullptr;
    std::span<const float> level_weights = {};
    const std::int32_t* row_count = nullptr;
};

struct InputGradientOptions {
    Stream stream = nullptr;
    Workspace* workspace = nullptr;
    float max_level = std::numeric_limits<float>::infinity();
    const float* row_max_level = nullptr;
    int output_column = 0;  ///< The one to differentiate, among the columns of the call's outputs.
    std::span<const float> level_weights = {};
    const std::int32_t* row_count = nullptr;
};

struct BackwardBackwardOptions {
    Stream stream = nullptr;
    Workspace* workspace = nullptr;
    float max_level = std::numeric_limits<float>::infinity();
    const float* row_max_level = nullptr;
    Views input_gradient = {};  ///< Shaped like the input. Without one, none is computed.
    Gradients gradients = Gradients::overwrite;
    float* param_gradients = nullptr;  ///< As for `backward`.
    /// Shaped like the output: receives the gradient of `output_gradient`, the output's derivative along `direction`.
    Views output_tangent = {};
    /// Shaped like the output: adds sum(first_order * forward(input)), which saves a call to `backward`.
    ConstViews first_order = {};
    std::span<const float> level_weights = {};
    const std::int32_t* row_count = nullptr;
};

struct DeviceParamsOptions {
    float max_level = std::numeric_limits<float>::infinity();  ///< As for `infer`.
    Stream stream = nullptr;
    std::vector<std::string> outputs = {};      ///< For a function whose config keeps only these, in the graph's order.
    std::span<const float> level_weights = {};  ///< As for `infer`. Kernels read them when they run.
};

struct WeightsOptions {
    Stream stream = nullptr;
    bool averaged = false;  ///< Those that `infer` uses, where an optimizer averages them.
};

/// Tells a framework whether a refresh changed the weights that kernels read, without waiting for it.
struct ChangeNote {
    std::int64_t* place = nullptr;  ///< In device memory. It receives `value` if they did, and on the CPU always.
    std::int64_t value = 0;
};

struct LoadOptions {
    std::vector<std::string> overrides = {};  ///< Edits to the stored config, which must keep its parameter layout.
    Log log = {};
    std::vector<std::string> outputs = {};  ///< As in `ConfigOptions`.
};

/// One layer in its true shape: `weights` is row-major, `outputs` by `inputs`.
struct LayerWeights {
    int outputs = 0;
    int inputs = 0;
    std::vector<float> weights = {};
    std::vector<float> bias = {};  ///< Its bias, with what padding columns add. Empty if the layer has neither.
};

/// A graph of encodings and networks, with parameters, on an engine's device. Copies share the parameters.
///
/// Many threads and streams may call `infer` at once, while nothing changes the parameters.
///
/// A call whose outputs, output gradient or target are given by name is for those outputs alone, and needs and computes
/// only what they depend on.
class Model {
public:
    Model(const Engine& engine, const Config& config, const ModelOptions& options = {});

    /// From a checkpoint. If training averaged the weights, these are the averages.
    static Model load(const Engine& engine, const std::filesystem::path& file, const LoadOptions& options = {});
    static Model load(const Engine& engine, std::span<const std::byte> checkpoint, const LoadOptions& options = {});

    /// Writes a checkpoint of the weights that `infer` uses, whole or not at all.
    void save(const std::filesystem::path& file, const StreamOptions& options = {}) const;
    [[nodiscard]] std::vector<std::byte> save_to_memory(const StreamOptions& options = {}) const;

    [[nodiscard]] const Config& config() const;

    /// Compiles, loads and allocates now, so that later calls only launch and can be captured in a CUDA graph.
    void prepare(const PrepareOptions& options = {}) const;

    /// Queues the evaluation of each row of `input` into the same row of `output`. The two must not overlap.
    void infer(const ConstViews& input, const Views& output, const InferOptions& options = {}) const;

    /// The same with the weights being trained, which differ only under an optimizer that averages them.
    void forward(const ConstViews& input, const Views& output, const InferOptions& options = {}) const;

    /// Queues the gradients of sum(output_gradient * forward(input)). It needs no earlier call.
    void backward(const ConstViews& input, const ConstViews& output_gradient, const BackwardOptions& options = {});

    /// Queues `infer` and, for each row, the gradient of one output by the inputs: a distance field's normals.
    void infer_with_gradient(const ConstViews& input, const Views& output, const Views& input_gradient,
                             const InputGradientOptions& options = {}) const;

    /// Queues the gradients of sum(direction * dx), where dx is the input gradient that `backward` would give.
    /// `direction` is shaped like the input: it is a loss's gradient by dx. It needs no earlier call.
    void backward_backward(const ConstViews& input, const ConstViews& output_gradient, const ConstViews& direction,
                           const BackwardBackwardOptions& options = {});

    /// The argument through which a kernel from `Engine::compile` reads the weights that `infer` uses.
    /// It stays valid, and follows training, while the model lives. The first call prepares inference.
    [[nodiscard]] DeviceParams device_params(const DeviceParamsOptions& options = {}) const;

    /// The parameter gradients, laid out like the parameters: downloaded, or in device memory.
    [[nodiscard]] std::vector<float> gradients(const StreamOptions& options = {}) const;
    [[nodiscard]] float* gradients_data();

    /// One of `Config::blocks`: downloaded, or uploaded as by `set_params`. It has each instance's values in turn.
    [[nodiscard]] std::vector<float> block(std::string_view name, const WeightsOptions& options = {}) const;
    void set_block(std::string_view name, std::span<const float> values, const StreamOptions& options = {});

    /// Layers are counted through all the MLPs, in node order.
    [[nodiscard]] int n_layers() const;
    [[nodiscard]] LayerWeights layer(int index, const WeightsOptions& options = {}) const;
    void set_layer(int index, const LayerWeights& layer, const StreamOptions& options = {});

    /// The scratch that lets calls run at full speed, up to `max_rows` rows or with 0 any number. It may be 0 bytes.
    [[nodiscard]] std::size_t workspace_bytes(const Passes& passes = {}, std::int64_t max_rows = 0,
                                              const std::vector<std::string>& outputs = {}) const;

    /// Downloads the flat parameter vector, in tiny-cuda-nn's layout.
    [[nodiscard]] std::vector<float> params(const WeightsOptions& options = {}) const;

    /// Uploads a flat parameter vector from host memory, and returns once every stream would see it.
    /// This and every other way to set parameters restarts an optimizer's averages from them.
    void set_params(std::span<const float> params, const StreamOptions& options = {});

    /// The flat vector in device memory. After writing to it, call `sync_params`. A first call may wait for an upload.
    [[nodiscard]] float* params_data();

    /// Queues a refresh of the private copy that kernels read.
    void sync_params(Stream stream = nullptr, const ChangeNote& note = {});

    /// Makes the caller's device memory the flat vector, as `ModelOptions::params` does, and queues `sync_params`.
    /// Refused while a `Trainer` of this model exists.
    void bind_params(float* params, const StreamOptions& options = {});

private:
    friend struct detail::Access;
    explicit Model(std::shared_ptr<detail::ModelState> state);

    std::shared_ptr<detail::ModelState> state_;
};

}  // namespace kiln
