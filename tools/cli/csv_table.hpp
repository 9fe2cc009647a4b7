// The numbers of a CSV file. What could be read in two ways is refused or warned of, with its line and column.
#pragma once

#include "row_file.hpp"

#include <kiln/config.hpp>

#include <memory>
#include <string>

namespace kiln::cli {

/// `selection` names the columns to take. If it is empty, all are.
std::unique_ptr<RowFile> open_csv(const std::string& file, const std::string& selection, const Log& log);

}  // namespace kiln::cli
