// Pictures: PNG, JPEG, Radiance and OpenEXR are read, and PNG is written.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln::cli {

struct Image {
    int width = 0;
    int height = 0;
    int channels = 0;        ///< Grey or RGB, and then perhaps alpha, by which the colours have been multiplied.
    bool is_linear = false;  ///< It holds amounts of light, and not values for a screen.
    std::vector<float> values = {};  ///< Row by row from the top, a pixel's channels together. White is 1.

    [[nodiscard]] bool has_alpha() const { return channels % 2 == 0; }
    [[nodiscard]] int colours() const { return channels < 3 ? 1 : 3; }

    [[nodiscard]] std::size_t index(int x, int y, int channel = 0) const {
        return static_cast<std::size_t>((std::int64_t{y} * width + x) * channels + channel);
    }
};

/// The way up that viewers show it. It has alpha only if some pixel is not opaque.
Image read_image(const std::string& file);

/// For a reader, before it decodes: rejects a size that is past the limit, or that the file is too short for.
void check_picture_size(const std::string& file, std::int64_t width, std::int64_t height);

/// Averages squares of pixels, the smallest that bring both sides within `max_side`.
Image shrink(const Image& image, int max_side);

/// With 8 bits a value, whole or not at all.
void write_png(const std::string& file, const Image& image);

}  // namespace kiln::cli
