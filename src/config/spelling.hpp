#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace kiln::detail {

/// Whether two names differ only in letter case and white space.
bool same_name(std::string_view a, std::string_view b);

/// The candidate that `word` is a likely typo of.
std::optional<std::string_view> likely_meant(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace kiln::detail
