#pragma once

#include <string>
#include <string_view>

namespace kiln::detail {

inline std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (std::size_t place = text.find(from); place != std::string_view::npos; place = text.find(from)) {
        result.append(text.substr(0, place)).append(to);
        text.remove_prefix(place + from.size());
    }
    return result.append(text);
}

}  // namespace kiln::detail
