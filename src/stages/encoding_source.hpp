#pragma once

#include "stages/layout.hpp"

#include <set>
#include <string>

namespace kiln::detail {

struct EncodingSource {
    std::set<std::string> includes;
    /// Declares `Encoding`, after the tables and constants that it refers to. Grid N is `Grid<TableN>`.
    std::string text;
};

EncodingSource encoding_source(const PlanLayout& layout);

}  // namespace kiln::detail
