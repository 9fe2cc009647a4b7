#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln::detail {

/// Whether two names differ only in letter case and white space.
bool same_name(std::string_view a, std::string_view b);

/// Counts insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b);

bool is_likely_typo(std::string_view word, std::string_view candidate);

/// The end of a message, `; did you mean "CANDIDATE"?`, if `word` is a likely typo of one. Otherwise empty.
std::string suggestion(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace kiln::detail
