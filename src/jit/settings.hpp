#pragma once

#include "jit/compiler.hpp"

namespace kiln::detail::jit {

/// The cache of a user who names none. Empty if the environment does not tell where that is.
std::filesystem::path personal_cache_dir();

/// Fills in what the options leave to the environment or to a default, and makes paths absolute.
///
/// `cache_dir` stays empty if there is nowhere to keep a cache. Throws `ErrorKind::argument` for a malformed variable.
CompilerOptions settle(CompilerOptions options);

}  // namespace kiln::detail::jit
