// A camera stores a picture as its sensor lay, and says in the EXIF data how to show it.
#pragma once

#include "image.hpp"

namespace kiln::cli {

/// `image` was decoded from `file`, a PNG or a JPEG.
void turn_upright(Image& image, const std::string& file);

}  // namespace kiln::cli
