#include "config/json_text.hpp"

#include "base/fail.hpp"
#include "config/limits.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>
#include <vector>

namespace kiln::detail {
namespace {

std::string shortened(std::string_view text, std::size_t length) {
    if (text.size() <= length) return std::string(text);
    while (length > 0 && (text[length] & 0xC0) == 0x80) --length;  // Keeps a UTF-8 character whole.
    return std::string(text.substr(0, length)) + "...";
}

/// The comment, string or single character that `rest` starts with. What is malformed is left for the parser.
std::string_view first_token(std::string_view rest) {
    if (rest.starts_with("//")) return rest.substr(0, rest.find_first_of("\r\n"));
    if (rest.starts_with("/*")) return rest.substr(0, std::min(rest.find("*/", 2), rest.size()) + 2);
    if (rest[0] != '"') return rest.substr(0, 1);
    std::size_t end = 1;
    while (end < rest.size() && rest[end] != '"' && rest[end] != '\n') end += rest[end] == '\\' ? 2 : 1;
    return rest.substr(0, end + 1);
}

/// Does what the parser cannot: blanks trailing commas, bounds the nesting and notices repeated keys.
std::string screened(std::string_view text, std::string_view origin, const Log& log) {
    std::string result(text);
    std::vector<std::set<std::string_view>> open_keys;
    std::string_view previous = ",";
    char* comma_after_value = nullptr;
    std::ptrdiff_t line = 1;
    for (std::size_t at = 0; at < text.size();) {
        const std::string_view token = first_token(text.substr(at));
        const char first = token[0];
        char* const copy = &result[at];
        at += token.size();
        line += std::count(token.begin(), token.end(), '\n');
        if (std::string_view("/ \t\r\n").find(first) != std::string_view::npos) continue;

        if (static_cast<unsigned char>(first) >= 0x80) {
            fail(ErrorKind::config,
                 "{}: line {}: a character outside a string is not ASCII; replace curly quotes and non-breaking "
                 "spaces with plain ones",
                 origin, line);
        } else if (first == '{' || first == '[') {
            if (open_keys.size() == limits::nesting) {
                fail(ErrorKind::config, "{}: line {}: nested more than {} deep", origin, line, limits::nesting);
            }
            open_keys.emplace_back();
        } else if ((first == '}' || first == ']') && !open_keys.empty()) {
            open_keys.pop_back();
            if (comma_after_value != nullptr) *comma_after_value = ' ';
        } else if (first == ':' && previous[0] == '"' && !open_keys.empty() &&
                   !open_keys.back().insert(previous).second) {
            report(log, LogLevel::warning, "{}: line {}: the key {} is repeated; its last value counts", origin, line,
                   shortened(previous, 60));
        }
        const bool follows_value = std::string_view("{[,:").find(previous[0]) == std::string_view::npos;
        comma_after_value = first == ',' && follows_value ? copy : nullptr;
        previous = token;
    }
    return result;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin, const Log& log) {
    if (text.size() > limits::file_bytes) {
        fail(ErrorKind::config, "{}: larger than the {} MiB that a config may be", origin, limits::file_bytes >> 20);
    }
    if (text.find('\0') != std::string_view::npos) {
        fail(ErrorKind::config, "{}: holds zero bytes, as UTF-16 and binary files do; save it as UTF-8 JSON", origin);
    }
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    try {
        return Json::parse(screened(text, origin, log), nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    } catch (const Json::exception& error) {
        const std::string_view message = error.what();  // "[json.exception.ID] parse error at line 1, column 2: ..."
        fail(ErrorKind::config, "{}: {}", origin, shortened(message.substr(message.find(' ') + 1), 300));
    }
}

std::string excerpt(const Json& value) {
    return shortened(value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace), 60);
}

}  // namespace kiln::detail
