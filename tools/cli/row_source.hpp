// What a flag such as --input names: a file, and after a colon perhaps an array or columns, as in `data.npz:x`.
#pragma once

#include "row_file.hpp"

#include <kiln/config.hpp>

#include <memory>
#include <string>

namespace kiln::cli {

/// Without what follows the colon.
std::string file_of(const std::string& source);

/// The extension gives the format. `log` is warned of text that could be read in another way.
std::unique_ptr<RowFile> open_rows(const std::string& source, const Log& log);

}  // namespace kiln::cli
