#pragma once

#include "jit/compiler.hpp"

namespace kiln::detail::jit {

/// Fills in what the options leave to the environment or to a default, and makes paths absolute.
///
/// `cache_dir` stays empty if there is nowhere to keep a cache. Throws `ErrorKind::argument` for a malformed variable.
CompilerOptions settle(CompilerOptions options);

}  // namespace kiln::detail::jit
