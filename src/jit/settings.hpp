#pragma once

#include "jit/compiler.hpp"

namespace kiln::detail::jit {

/// Whether a variable of the environment is 1. Throws unless it is that, 0 or unset.
bool is_switched_on(const char* variable);

/// The cache of a user who names none. Empty if the environment does not tell where that is.
std::filesystem::path personal_cache_dir();

/// Fills in what the options leave to the environment or to a default, and makes paths absolute.
///
/// `cache_dir` stays empty if there is nowhere to keep a cache. Throws `ErrorKind::argument` for a malformed variable.
CompilerOptions settle(CompilerOptions options);

}  // namespace kiln::detail::jit
