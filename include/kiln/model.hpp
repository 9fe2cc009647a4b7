#pragma once

#include <kiln/config.hpp>
#include <kiln/engine.hpp>
#include <kiln/memory.hpp>
#include <kiln/view.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

namespace kiln {

namespace detail {
struct Access;
struct ModelState;
}  // namespace detail

/// tiny-cuda-nn's two ways from a seed to initial parameters.
enum class Seeding {
    module,   ///< As its PyTorch classes do.
    trainer,  ///< As its C++ trainer does.
};

struct ModelOptions {
    std::uint64_t seed = 1337;
    Seeding seeding = Seeding::module;
};

struct PrepareOptions {
    Passes passes = {};
    Stream stream = nullptr;  ///< The stream whose scratch is set aside.
};

struct InferOptions {
    Stream stream = nullptr;
    Workspace* workspace = nullptr;  ///< Null: the model keeps one for each stream.
    /// Of a grid's L levels, those from `max_level * L + 0.001` on give zeros.
    float max_level = std::numeric_limits<float>::infinity();
};

/// An encoding, a network or both, with parameters, on an engine's device. Copies share the parameters.
///
/// Many threads and streams may call `infer` at once, while nothing changes the parameters.
class Model {
public:
    Model(const Engine& engine, const Config& config, const ModelOptions& options = {});

    [[nodiscard]] const Config& config() const;

    /// Compiles, loads and allocates now, so that later calls only launch and can be captured in a CUDA graph.
    void prepare(const PrepareOptions& options = {}) const;

    /// Queues the evaluation of each row of `input` into the same row of `output`. The two must not overlap.
    void infer(const ConstView& input, const View& output, const InferOptions& options = {}) const;

    /// The scratch that lets calls run at full speed, whatever their row count. Most models need none.
    [[nodiscard]] std::size_t workspace_bytes(const Passes& passes = {}) const;

    /// Downloads the flat parameter vector, in tiny-cuda-nn's layout.
    [[nodiscard]] std::vector<float> params(const StreamOptions& options = {}) const;

    /// Uploads a flat parameter vector from host memory, and returns once every stream would see it.
    void set_params(std::span<const float> params, const StreamOptions& options = {});

    /// The flat vector in device memory. After writing to it, call `sync_params`.
    [[nodiscard]] float* params_data();

    /// Queues a refresh of the private copy that kernels read.
    void sync_params(Stream stream = nullptr);

private:
    friend struct detail::Access;

    std::shared_ptr<detail::ModelState> state_;
};

}  // namespace kiln
