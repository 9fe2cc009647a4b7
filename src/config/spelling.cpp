#include "config/spelling.hpp"

#include "base/integers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

namespace kiln::detail {
namespace {

/// Not `std::tolower`, whose answer depends on the host program's locale.
std::string folded(std::string_view name) {
    std::string result;
    for (const char c : name) {
        if (c == ' ' || c == '\t' || c == '\r' || c == '\n') continue;
        result += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    }
    return result;
}

/// Nothing if a folded word is too far from the candidate to be a typo of it.
std::optional<std::size_t> count_slips(std::string_view typed, std::string_view candidate) {
    const std::size_t allowed = std::min<std::size_t>(divide_up(candidate.size(), 4), 3);
    if (typed.size() > candidate.size() + allowed || typed.size() + allowed < candidate.size()) return std::nullopt;
    const std::size_t distance = edit_distance(typed, folded(candidate));
    return distance <= allowed ? std::optional(distance) : std::nullopt;
}

}  // namespace

std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> table((a.size() + 1) * (b.size() + 1));
    const auto cost = [&](std::size_t i, std::size_t j) -> std::size_t& { return table[i * (b.size() + 1) + j]; };
    for (std::size_t i = 0; i <= a.size(); ++i) {
        for (std::size_t j = 0; j <= b.size(); ++j) {
            if (i == 0 || j == 0) {
                cost(i, j) = i + j;
                continue;
            }
            const std::size_t replaced = cost(i - 1, j - 1) + (a[i - 1] == b[j - 1] ? 0 : 1);
            cost(i, j) = std::min({replaced, cost(i - 1, j) + 1, cost(i, j - 1) + 1});
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                cost(i, j) = std::min(cost(i, j), cost(i - 2, j - 2) + 1);
            }
        }
    }
    return table.back();
}

bool is_likely_typo(std::string_view word, std::string_view candidate) {
    constexpr std::size_t kLongestWord = 256;
    return word.size() <= kLongestWord && count_slips(folded(word), candidate).has_value();
}

bool same_name(std::string_view a, std::string_view b) {
    return folded(a) == folded(b);
}

std::string suggestion(std::string_view word, std::span<const std::string_view> candidates) {
    const std::string typed = folded(word);
    std::string_view best;
    std::size_t best_distance = std::string::npos;
    for (const std::string_view candidate : candidates) {
        const std::optional<std::size_t> distance = count_slips(typed, candidate);
        if (distance && *distance < best_distance) {
            best = candidate;
            best_distance = *distance;
        }
    }
    return best.empty() ? "" : fmt::format(R"(; did you mean "{}"?)", best);
}

}  // namespace kiln::detail
