#pragma once

#include <kiln/kiln.hpp>

#include <cstddef>
#include <string>
#include <vector>

/// Runs the kernel in `source` over a picture, and returns three bytes a pixel.
inline std::vector<unsigned char> draw_lens(const kiln::Engine& engine, const kiln::Model& model,
                                            const std::string& source, int width, int height) {
    const kiln::Kernel lens = engine.compile(source, "lens", {.name = "lens.cu", .models = {{"picture", model}}});

    std::vector<unsigned char> pixels(std::size_t{3} * width * height);
    const kiln::Buffer on_device(engine, pixels.size());
    lens.launch({.grid = {(width + 15) / 16, (height + 7) / 8}, .block = {16, 8}}, model.device_params(),
                on_device.data(), width, height);
    on_device.download(pixels);  // This waits for the kernel.
    return pixels;
}
