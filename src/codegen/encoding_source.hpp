#pragma once

#include "config/spec.hpp"

#include <string>

namespace kiln::detail {

/// Declares `Encoding`, after the tables and constants that it refers to. Grid N is `Grid<TableN>`.
std::string encoding_source(const Spec& spec);

}  // namespace kiln::detail
