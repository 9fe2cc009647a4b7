#pragma once

#include <string_view>

namespace kiln::detail {

/// Windows editors begin a file with a byte-order mark, which NVRTC rejects.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
    constexpr std::string_view kMark = "\xEF\xBB\xBF";
    return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

}  // namespace kiln::detail
