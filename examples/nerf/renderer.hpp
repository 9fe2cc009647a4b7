// Two ways to render a NeRF: in one kernel, or with a call of `infer` for each step.
#pragma once

#include "learner.hpp"

namespace nerf {

class Renderer {
public:
    Renderer(const kiln::Engine& engine, const kiln::Model& model, const Volume& volume, std::size_t most_pixels)
        : model_(model),
          volume_(volume),
          render_(compile(engine, "render.cuh", "render", {.models = {{"field", model}}})),
          advance_(compile(engine, "stepwise.cuh", "advance",
                           {.defines = {"WAITING_BYTES=" + std::to_string(kWaitingBytes)}})),
          image_(engine, 4 * most_pixels),
          lists_{{engine, kWaitingBytes * most_pixels}, {engine, kWaitingBytes * most_pixels}},
          inputs_(engine, 6 * sizeof(float) * most_pixels),
          outputs_(engine, 4 * sizeof(float) * most_pixels),
          counts_(engine, sizeof(int) * kMostSteps) {}

    void render(const Camera& camera) const {
        render_.launch(by_pixel(camera), model_.device_params(), volume_, camera, image_.data());
    }

    /// Evaluates only the rays that are still going, so it reads their count back after each step.
    void render_stepwise(const Camera& camera) {
        counts_.upload(std::vector<int>(kMostSteps));
        int count = 0;
        for (std::size_t step = 0; step == 0 || count > 0; ++step) {
            model_.infer({inputs_.data<float>(), count, 6}, {outputs_.data<float>(), count, 4});
            advance_.launch(
                step == 0 ? by_pixel(camera) : kiln::LaunchOptions{.grid = (count + 127) / 128, .block = 128}, volume_,
                camera, lists_[step % 2].data(), step == 0 ? nullptr : outputs_.data(), count,
                lists_[1 - step % 2].data(), inputs_.data(), counts_.data<int>() + step, image_.data());
            counts_.download(&count, sizeof count, {.offset = step * sizeof count});
        }
    }

    /// The latest picture. Taking it leaves a blank one.
    Image take_image(const Camera& camera) {
        Image image(static_cast<std::size_t>(camera.width) * camera.height);
        image_.download(image);
        image_.upload(Image(image.size()));
        return image;
    }

private:
    static constexpr std::size_t kWaitingBytes = 56;
    static constexpr std::size_t kMostSteps = 4096;  // More than a ray takes through the largest volume.

    static kiln::LaunchOptions by_pixel(const Camera& camera) {
        return {.grid = {(camera.width + 7) / 8, (camera.height + 7) / 8}, .block = {8, 8}};
    }

    kiln::Model model_;
    Volume volume_;
    kiln::Kernel render_;
    kiln::Kernel advance_;
    kiln::Buffer image_;
    kiln::Buffer lists_[2];
    kiln::Buffer inputs_;
    kiln::Buffer outputs_;
    kiln::Buffer counts_;
};

/// In dB. Where the photograph is transparent, it counts as white.
inline double psnr(const Image& rendered, const Image& photograph) {
    double sum = 0;
    for (std::size_t i = 0; i < rendered.size(); ++i) {
        const double opacity = (photograph[i] >> 24) / 255.0;
        for (const int shift : {0, 8, 16}) {
            const double wanted = (photograph[i] >> shift & 255) * opacity + 255 * (1 - opacity);
            sum += std::pow(((rendered[i] >> shift & 255) - wanted) / 255, 2);
        }
    }
    return -10 * std::log10(sum / 3 / static_cast<double>(rendered.size()));
}

}  // namespace nerf
