// OpenEXR pictures, through tinyexr.
#pragma once

#include "image.hpp"

namespace kiln::cli {

bool is_exr(const std::string& file);

/// Of the channels R, G and B, or else Y or the only one, and A.
Image read_exr(const std::string& file);

}  // namespace kiln::cli
