#pragma once

#include "config/conventions.hpp"
#include "config/section.hpp"
#include "config/spec.hpp"

#include <string_view>

namespace kiln::detail {

/// Reads a grid's keys and works out its levels. The caller sets `param_offset`.
Grid read_grid(Section& section, int n_inputs, std::string_view default_type, const Conventions& conventions);

}  // namespace kiln::detail
