#pragma once

#include <kiln/config.hpp>

#include "config/document.hpp"
#include "config/spec.hpp"

namespace kiln::detail {

Spec read_spec(const Document& document, const ConfigOptions& options);

}  // namespace kiln::detail
