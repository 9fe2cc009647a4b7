// Renders the room with a radiance cache, and without.
#pragma once

#include <kiln/kiln.hpp>

#include <cmath>
#include <cstddef>
#include <vector>

namespace radiance {

/// The text of the .cuh files in this folder, which the build embeds.
inline const std::vector<kiln::SourceHeader> sources = {
#include "radiance_cache.inc"
};

/// A relative loss weighs dark and bright places alike, and is unbiased on noisy targets. The average smooths the rest.
inline constexpr const char* kDescription = R"({
    "n_input_dims": 6, "n_output_dims": 3,
    "encoding": {"otype": "Composite", "nested": [
        {"otype": "HashGrid", "n_dims_to_encode": 3, "n_levels": 3, "n_features_per_level": 4, "log2_hashmap_size": 16,
         "base_resolution": 8, "per_level_scale": 2.2},
        {"otype": "Identity"}]},
    "network": {"n_neurons": 32, "n_hidden_layers": 2},
    "loss": {"otype": "RelativeL2Luminance"},
    "optimizer": {"otype": "EMA", "decay": 0.9, "nested": {"otype": "Adam", "learning_rate": 0.005, "beta2": 0.99}}
})";

using Image = std::vector<float>;  ///< Linear RGB.

class Tracers {
public:
    Tracers(const kiln::Engine& engine, int width, int height, int train_every)
        : width_(width),
          height_(height),
          train_every_(train_every),
          shape_{.grid = {(width + 7) / 8, (height + 3) / 4}, .block = {8, 4}},
          model_(engine, kiln::Config::parse(kDescription)),
          trainer_(model_, {.train_rows =
                                (shape_.grid.x * shape_.grid.y + train_every - 1) / train_every * 32 * kTrainBounces}),
          plain_(engine.compile("#include \"plain.cuh\"", "trace_plain", {.headers = sources, .options = {kFastMath}})),
          cached_(engine.compile("#include \"cached.cuh\"", "trace_cached",
                                 {.models = {{"cache", model_}}, .headers = sources, .options = {kFastMath}})),
          image_(engine, 3 * sizeof(float) * width * height) {}

    void render_plain(int paths) { plain_.launch(shape_, image_.data(), width_, height_, frame_++, paths); }

    /// A frame, and a step of training on what it found.
    void render_cached(int paths) {
        cached_.launch(shape_, model_.device_params(), trainer_.device_params(), image_.data(), width_, height_,
                       frame_++, paths, train_every_, kTrainBounces);
        trainer_.optimize();
    }

    [[nodiscard]] Image image() const {
        Image values(image_.bytes() / sizeof(float));
        image_.download(values);
        return values;
    }

    [[nodiscard]] kiln::TrainerStatus status() const { return trainer_.status(); }

private:
    static constexpr int kTrainBounces = 3;
    static constexpr const char* kFastMath = "--use_fast_math";

    int width_;
    int height_;
    int train_every_;
    kiln::LaunchOptions shape_;
    kiln::Model model_;
    kiln::Trainer trainer_;
    kiln::Kernel plain_;
    kiln::Kernel cached_;
    kiln::Buffer image_;
    int frame_ = 0;
};

/// The mean of the squared error over the squared value, which counts any bias too.
inline double relative_error(const Image& image, const Image& converged) {
    double sum = 0;
    for (std::size_t i = 0; i < image.size(); ++i)
        sum += std::pow(image[i] - converged[i], 2) / (std::pow(converged[i], 2) + 1e-3);
    return sum / static_cast<double>(image.size());
}

}  // namespace radiance
