// Two ways to render a learned distance field: in one kernel, or with a call of `infer` for each step.
#pragma once

#include <kiln/kiln.hpp>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

namespace tracer {

/// The text of the .cuh files in this folder, which the build embeds.
inline const std::vector<kiln::SourceHeader> sources = {
#include "sphere_tracer.inc"
};

inline constexpr const char* kFusedSource = "#include \"fused.cuh\"";
inline constexpr const char* kStepwiseSource = "#include \"stepwise.cuh\"";
inline constexpr std::size_t kRayBytes = 56;

inline kiln::CompileOptions fused_options(const kiln::Config& config) {
    return {.models = {{"field", config}}, .headers = sources};
}

inline kiln::CompileOptions stepwise_options() {
    return {.defines = {"RAY_BYTES=" + std::to_string(kRayBytes)}, .headers = sources};
}

class Tracer {
public:
    Tracer(const kiln::Engine& engine, const kiln::Model& model, int width, int height)
        : model_(model),
          trace_(engine.compile(kFusedSource, "trace", fused_options(model.config()))),
          step_(engine.compile(kStepwiseSource, "step", stepwise_options())),
          width_(width),
          height_(height),
          pixels_(static_cast<std::size_t>(width) * height),
          image_(engine, 4 * pixels_),
          queues_{{engine, kRayBytes * pixels_}, {engine, kRayBytes * pixels_}},
          points_(engine, 3 * sizeof(float) * pixels_),
          distances_(engine, sizeof(float) * pixels_),
          counts_(engine, sizeof(int) * kMostSteps) {}

    /// A warp takes 8 by 4 pixels, whose rays tend to finish together.
    void render_fused() const {
        trace_.launch({.grid = {(width_ + 7) / 8, (height_ + 7) / 8}, .block = {8, 8}}, model_.device_params(),
                      image_.data(), width_, height_);
    }

    /// Evaluates only the rays that are still going, so it reads their count back after each step.
    void render_stepwise() {
        counts_.upload(std::vector<int>(kMostSteps));
        int count = width_ * height_;
        for (std::size_t step = 0; count > 0; ++step) {
            if (step > 0) model_.infer({points_.data<float>(), count, 3}, {distances_.data<float>(), count, 1});
            step_.launch({.grid = (count + 127) / 128, .block = 128}, queues_[step % 2].data(),
                         step > 0 ? distances_.data() : nullptr, count, queues_[1 - step % 2].data(), points_.data(),
                         counts_.data<int>() + step, image_.data(), width_, height_);
            counts_.download(&count, sizeof count, {.offset = step * sizeof count});
        }
    }

    /// The latest picture, four bytes a pixel. Taking it leaves a blank one.
    std::vector<std::uint8_t> take_image() {
        std::vector<std::uint8_t> bytes(image_.bytes());
        image_.download(bytes);
        image_.upload(std::vector<std::uint8_t>(bytes.size()));
        return bytes;
    }

private:
    static constexpr std::size_t kMostSteps = 256;  // More than the limits of a ray's phases add up to.

    kiln::Model model_;
    kiln::Kernel trace_;
    kiln::Kernel step_;
    int width_;
    int height_;
    std::size_t pixels_;
    kiln::Buffer image_;
    kiln::Buffer queues_[2];
    kiln::Buffer points_;
    kiln::Buffer distances_;
    kiln::Buffer counts_;
};

/// In levels of 255. The two tracers round differently, which sends a few rays past an edge.
inline double mean_difference(const std::vector<std::uint8_t>& first, const std::vector<std::uint8_t>& second) {
    double sum = 0;
    for (std::size_t i = 0; i < first.size(); ++i) sum += std::abs(first[i] - second[i]);
    return sum / static_cast<double>(first.size());
}

}  // namespace tracer
