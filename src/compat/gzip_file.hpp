#pragma once

#include "io/disk.hpp"

#include <memory>

namespace kiln::detail::io {

/// A file in gzip, as instant-ngp's `.ingp` is, reads as what it holds. Any other reads as it is.
std::unique_ptr<InputFile> open_unpacked(const std::filesystem::path& file);

}  // namespace kiln::detail::io
