#pragma once

#include "config/spec.hpp"

#include <set>
#include <string>

namespace kiln::detail {

/// What the model has and tiny-cuda-nn's format does not, as a message names it.
std::set<std::string> extensions_of(const Spec& spec);

}  // namespace kiln::detail
