#pragma once

#include <kiln/config.hpp>

#include <string>
#include <vector>

namespace kiln::detail {

/// Reads a config's resolved JSON again, with edits. Its defaults are filled in, so they count as given.
Config with_overrides(const Config& config, const std::vector<std::string>& overrides, const Log& log);

}  // namespace kiln::detail
