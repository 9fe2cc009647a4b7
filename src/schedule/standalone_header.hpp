#pragma once

#include "schedule/embedded_source.hpp"

#include <string>

namespace kiln::detail {

/// A model's functions, with all the device code that they need. Several such headers can be included together.
std::string standalone_header(const EmbeddedModel& model);

}  // namespace kiln::detail
