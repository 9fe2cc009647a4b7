// PNG and JPEG pictures, eight bits a value.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln::cli {

struct Image {
    int width = 0;
    int height = 0;
    int channels = 0;                  ///< 1 for grey, or 3.
    std::vector<std::uint8_t> values;  ///< Row by row from the top, a pixel's channels together.
};

/// Leaves out any alpha channel.
Image read_image(const std::string& file);

/// Averages squares of pixels, the smallest that bring both sides within `max_side`.
Image shrink(const Image& image, int max_side);

/// Whole or not at all.
void write_png(const std::string& file, const Image& image);

}  // namespace kiln::cli
