// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include "row_file.hpp"

#include <memory>
#include <string>

namespace kiln::cli {

/// `array` may be empty if the archive has only one.
std::unique_ptr<RowFile> open_npz(const std::string& file, const std::string& array);

}  // namespace kiln::cli
