// No `input_range` can be fitted through a formula, so `fit` looks at what the formula gives its encoding.
#pragma once

#include "datasets.hpp"

#include <string>

namespace kiln::cli {

/// Says which encoding gets values from other nodes that it cannot tell apart. Empty if there is none. Nodes that
/// have parameters may yet learn to give better ones, and do not count. `data` has checked the config.
std::string computed_input_problem(const Config& config, Dataset& data);

}  // namespace kiln::cli
