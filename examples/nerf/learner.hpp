// Trains instant-ngp's model on a capture. A step only queues work: the GPU decides how many rays and samples it has.
#pragma once

#include "capture.hpp"

#include <kiln/kiln.hpp>

namespace nerf {

/// The text of the .cuh files in this folder, which the build embeds.
inline const std::vector<kiln::SourceHeader> sources = {
#include "nerf.inc"
};

inline kiln::Kernel compile(const kiln::Engine& engine, const std::string& file, const char* entry,
                            kiln::CompileOptions options) {
    options.headers = sources;
    options.options = {"--use_fast_math"};
    return engine.compile("#include \"" + file + "\"", entry, options);
}

inline constexpr const char* kDescription = R"({
    "inputs": [{"name": "position", "n_dims": 3}, {"name": "direction", "n_dims": 3}],
    "nodes": [
        {"name": "features", "otype": "HashGrid", "input": "position", "n_levels": 8, "n_features_per_level": 4,
         "log2_hashmap_size": 19, "base_resolution": 16},
        {"name": "geometry", "otype": "MLP", "input": "features", "n_output_dims": 16, "n_neurons": 64, "n_hidden_layers": 1},
        {"name": "view", "otype": "SphericalHarmonics", "input": "direction", "degree": 4},
        {"name": "color", "otype": "MLP", "input": ["geometry", "view"], "n_output_dims": 3, "n_neurons": 64,
         "n_hidden_layers": 2}],
    "outputs": ["color", "geometry[0]"],
    "optimizer": {"otype": "ExponentialDecay", "decay_start": 1000, "decay_interval": 1000, "decay_end": 20000, "decay_base": 0.8,
                  "nested": {"otype": "Adam", "learning_rate": 0.01, "beta2": 0.99, "epsilon": 1e-15, "l2_reg": 1e-6}}
})";

/// The finest level has 2048 cells for each unit of length.
inline kiln::Config config_for(int aabb_scale) {
    const double growth = std::pow(2048.0 * aabb_scale / 16, 1.0 / 7);
    return kiln::Config::parse(kDescription,
                               {.overrides = {"nodes.features.per_level_scale=" + std::to_string(growth)}});
}

struct Sizes {
    int samples = 1 << 18;  ///< That a step learns from.
    int resolution = 128;   ///< Of the occupancy grids, and a multiple of 8. Finer ones make for shorter steps.
    int blocks = 2048;      ///< Of a launch that loops over rays or cells.
};

class Learner {
public:
    Learner(const kiln::Engine& engine, const kiln::Model& model, const Capture& capture, const Sizes& sizes = {})
        : engine_(engine),
          model_(model),
          trainer_(model, {.backward_rows = sizes.samples}),
          blocks_(sizes.blocks),
          n_cameras_(static_cast<int>(capture.frames.size())),
          probe_(compile(engine, "occupancy.cuh", "probe", for_density())),
          mark_occupied_(compile(engine, "occupancy.cuh", "mark_occupied", for_density())),
          plan_batch_(compile(engine, "training.cuh", "plan_batch", {.models = {{"field", model}}})),
          sample_rays_(compile(engine, "training.cuh", "sample_rays", {.models = {{"field", model}}})),
          learn_(compile(engine, "training.cuh", "learn", {.models = {{"field", model}}})) {
        std::vector<Camera> cameras;
        for (const auto& [camera, image] : capture.frames) cameras.emplace_back(camera).pixels = upload(image);
        cameras_ = upload(cameras);

        const auto resolution = static_cast<float>(sizes.resolution);
        volume_.cascades = static_cast<int>(std::bit_width(static_cast<unsigned>(capture.aabb_scale)));
        volume_.resolution = sizes.resolution;
        volume_.side = static_cast<float>(capture.aabb_scale);
        volume_.least_step = std::sqrt(3.0F) / 8 / resolution;
        volume_.growth = (capture.aabb_scale == 1 ? 0.03F : 0.4F) / resolution;
        cells_ = volume_.cascades * sizes.resolution * sizes.resolution * sizes.resolution;
        volume_.occupied = zeros<unsigned>(cells_ / 32);
        thickness_ = zeros<float>(cells_);
        occupancies_ = zeros<Occupancy>(2);
        compile(engine, "occupancy.cuh", "find_unseen", for_density())
            .launch({.grid = cells_ / kThreads, .block = kThreads}, volume_, cameras_, n_cameras_, thickness_);

        batch_.most = {.rays = sizes.samples / 2, .marched = 16 * sizes.samples, .kept = sizes.samples};
        batch_.counts = upload(std::vector{Counts{sizes.samples / sizes.resolution / 16, 0, 0}});
        batch_.rays = zeros<TrainingRay>(batch_.most.rays);
        batch_.inputs = zeros<float>(6 * batch_.most.marched);
        batch_.lengths = zeros<float>(batch_.most.marched);
        batch_.outputs = zeros<float>(4 * batch_.most.marched);
        model_.prepare({.passes = {.counted = true}, .max_rows = batch_.most.marched});
        trainer_.prepare({.passes = {.infer = false}, .max_rows = sizes.samples});
    }

    void step() {
        // Empty space shows early. After that, the grids need few updates.
        if (const bool is_early = steps_ < 512; steps_ % (is_early ? 16 : 64) == 0)
            update_occupancy(is_early ? 0.9F : 0.8F);
        const kiln::LaunchOptions shape = {.grid = blocks_, .block = kThreads};
        plan_batch_.launch({.block = 32}, batch_);
        sample_rays_.launch(shape, batch_, volume_, cameras_, n_cameras_, steps_++);
        model_.forward({batch_.inputs, batch_.most.marched, 6}, {batch_.outputs, batch_.most.marched, 4},
                       {.row_count = &batch_.counts->marched});
        learn_.launch(shape, trainer_.device_params(), batch_);
        trainer_.optimize();
    }

    [[nodiscard]] const kiln::Trainer& trainer() const { return trainer_; }
    [[nodiscard]] const Volume& volume() const { return volume_; }

private:
    static constexpr int kThreads = 128;
    static constexpr const char* kDensity = "geometry[0]";

    [[nodiscard]] kiln::CompileOptions for_density() const { return {.models = {{"log_density", model_, {kDensity}}}}; }

    template <class T>
    T* upload(const std::vector<T>& values) {
        return buffers_.emplace_back(engine_, values).template data<T>();
    }

    template <class T>
    T* zeros(int count) {
        return upload(std::vector<T>(count));
    }

    /// The two sums take turns, so that a kernel can clear the one that it does not read.
    void update_occupancy(float decay) {
        Occupancy* sums = occupancies_ + updates_++ % 2;
        probe_.launch({.grid = blocks_, .block = kThreads}, model_.device_params({.outputs = {kDensity}}), volume_,
                      cells_, steps_, decay, thickness_, sums);
        mark_occupied_.launch({.grid = cells_ / kThreads, .block = kThreads}, volume_, thickness_, sums,
                              occupancies_ + updates_ % 2);
    }

    kiln::Engine engine_;
    kiln::Model model_;
    kiln::Trainer trainer_;
    int blocks_;
    int n_cameras_;
    kiln::Kernel probe_;
    kiln::Kernel mark_occupied_;
    kiln::Kernel plan_batch_;
    kiln::Kernel sample_rays_;
    kiln::Kernel learn_;
    std::vector<kiln::Buffer> buffers_;  ///< They own all that the pointers below name.
    const Camera* cameras_ = nullptr;
    Volume volume_ = {};
    int cells_ = 0;
    float* thickness_ = nullptr;
    Occupancy* occupancies_ = nullptr;
    Batch batch_ = {};
    int steps_ = 0;
    int updates_ = 0;
};

}  // namespace nerf
