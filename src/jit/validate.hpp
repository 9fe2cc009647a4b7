#pragma once

#include "jit/compiler.hpp"

namespace kiln::detail::jit {

/// Throws `ErrorKind::argument` for a request that NVRTC would misread, or whose options defeat kiln or its cache.
void validate(const Request& request);

}  // namespace kiln::detail::jit
