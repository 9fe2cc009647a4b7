#pragma once

#include "config/spec.hpp"
#include "plan/plan.hpp"

#include <string>

namespace kiln::detail {

/// Declares `Encoding`, after the tables and constants that it refers to.
std::string encoding_source(const Encoding& encoding, const Plan& plan);

}  // namespace kiln::detail
