#include <kiln/error.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace kiln {
namespace {

/// The bytes of the UTF-8 character that starts a text, or 0 if none does.
std::size_t character_bytes(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text.front());
    if (lead < 0x80) return 1;
    const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
    if (lead < 0xC2 || lead > 0xF4 || bytes > text.size()) return 0;
    return std::ranges::all_of(text.substr(1, bytes - 1), [](char c) { return (c & 0xC0) == 0x80; }) ? bytes : 0;
}

}  // namespace

// The escapes are JSON's, so a report keeps its meaning. Only other text can hold a stray byte.
std::string printable(std::string_view text, std::string_view kept_controls) {
    std::string shown;
    for (std::size_t bytes = 0; !text.empty(); text.remove_prefix(std::max<std::size_t>(bytes, 1))) {
        bytes = character_bytes(text);
        const auto code = static_cast<unsigned char>(text[bytes == 2 && text[0] == '\xC2' ? 1 : 0]);
        const bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0);
        if (bytes == 0) {
            shown += fmt::format("\\x{:02x}", code);
        } else if (!is_control || kept_controls.find(text[0]) != std::string_view::npos) {
            shown += text.substr(0, bytes);
        } else if (!text.starts_with("\r\n")) {
            shown += fmt::format("\\u{:04x}", code);
        }
    }
    return shown;
}

}  // namespace kiln
