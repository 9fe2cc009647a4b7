#pragma once

#include <string_view>

namespace kiln::detail {

/// Letters, digits and _, with no digit first.
inline bool is_identifier(std::string_view name) {
    constexpr std::string_view kLetters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    return !name.empty() && kLetters.find(name.front()) >= 10 &&
           name.find_first_not_of(kLetters) == std::string_view::npos;
}

}  // namespace kiln::detail
