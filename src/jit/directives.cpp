#include "jit/directives.hpp"

#include "jit/text.hpp"

#include <algorithm>

namespace kiln::detail::jit {
namespace {

constexpr std::string_view kBlanks = " \t\r\f\v";

bool is_identifier_character(char character) {
    const auto byte = static_cast<unsigned char>(character);
    const auto within = [&](char first, char last) { return byte >= first && byte <= last; };
    return within('a', 'z') || within('A', 'Z') || within('0', '9') || byte == '_' || byte == '$' || byte >= 0x80;
}

}  // namespace

std::string spliced(std::string_view text) {
    std::string joined;
    joined.reserve(text.size());
    for (std::size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\')) {
        const std::size_t end = text.find_first_not_of(kBlanks, at + 1);
        const bool ends_line = end != std::string_view::npos && text[end] == '\n';
        joined += text.substr(0, ends_line ? at : at + 1);
        text.remove_prefix((ends_line ? end : at) + 1);
    }
    return joined += text;
}

std::string_view Tokens::next() {
    skip_blanks();
    if (rest_.empty() || rest_.starts_with('\n') || rest_.starts_with("//")) return {};
    if (rest_.starts_with("##")) return take(2);
    if (rest_.starts_with('"')) {
        const std::size_t length = 1 + until(rest_.substr(1), "\"\n").size();
        return take(rest_.substr(length).starts_with('"') ? length + 1 : length);
    }
    const auto length = std::ranges::find_if_not(rest_, is_identifier_character) - rest_.begin();
    return take(length > 0 ? static_cast<std::size_t>(length) : 1);
}

std::string_view Tokens::header_name() {
    skip_blanks();
    if (!rest_.starts_with('"') && !rest_.starts_with('<')) return {};
    const std::string_view name = until(rest_.substr(1), rest_.starts_with('"') ? "\"\n" : ">\n");
    take(name.size() + 2);
    return name;
}

void Tokens::skip_blanks() {
    take(rest_.find_first_not_of(kBlanks));
    while (rest_.starts_with("/*")) {
        rest_ = after(rest_.substr(2), "*/");
        take(rest_.find_first_not_of(kBlanks));
    }
}

std::string_view Tokens::take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
}

}  // namespace kiln::detail::jit
