#pragma once

#include "jit/bundle.hpp"
#include "jit/cache.hpp"

#include <optional>
#include <span>
#include <string>

namespace kiln::detail::jit {

/// Lines that say where an entry was looked for, and how the nearest ones differ. Reads every entry.
std::string explain_miss(const std::string& name, const Recipe& wanted, const Bundle* bundle,
                         std::span<const Cache> layers, std::optional<int> driver_version);

}  // namespace kiln::detail::jit
