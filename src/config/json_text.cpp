#include "config/json_text.hpp"

#include "base/byte_order_mark.hpp"
#include "base/fail.hpp"
#include "ops/limits.hpp"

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

bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

bool has_curly_quote(std::string_view text) {
    return text.find("\xE2\x80\x9C") != std::string_view::npos || text.find("\xE2\x80\x9D") != std::string_view::npos;
}

/// The text of a string token. The parser will refuse one that is malformed.
std::string unquoted(std::string_view token) {
    if (token.find('\\') == std::string_view::npos) return std::string(token.substr(1, token.size() - 2));
    const Json value = Json::parse(token, nullptr, /*allow_exceptions=*/false);
    return value.is_string() ? value.get<std::string>() : "";
}

/// Does what the parser cannot: blanks trailing commas, bounds the nesting, notices repeated keys, notes lines, and
/// names the cause of the usual slips.
class Screen {
public:
    Screen(std::string_view origin, Warnings& warnings, Outline& outline)
        : origin_(origin), warnings_(warnings), outline_(outline) {}

    std::string run(std::string_view text) && {
        std::string result(text);
        char* comma_after_value = nullptr;
        for (std::size_t at = 0; at < text.size();) {
            const std::string_view token = first_token(text.substr(at));
            const char first = token[0];
            char* const copy = &result[at];
            at += token.size();
            if (std::string_view("/ \t\r\n").find(first) == std::string_view::npos) {
                refuse_slips(token, at < text.size() ? text[at] : ' ');
                follow_structure(first);
                if ((first == '}' || first == ']') && comma_after_value != nullptr) *comma_after_value = ' ';
                const bool follows_value = std::string_view("{[,:").find(previous_[0]) == std::string_view::npos;
                comma_after_value = first == ',' && follows_value ? copy : nullptr;
                previous_ = token;
            }
            line_ += static_cast<int>(std::ranges::count(token, '\n'));
        }
        return result;
    }

private:
    /// An object or an array that has not ended yet.
    struct Open {
        Outline* outline = nullptr;  ///< Null where no config reads, such as in an array of arrays.
        bool is_object = false;
        std::size_t commas = 0;
        std::set<std::string> keys = {};
    };

    [[noreturn]] void refuse(std::string_view cause) const {
        fail(ErrorKind::config, "{}: line {}: {}", origin_, line_, cause);
    }

    [[nodiscard]] bool in_object() const { return !open_.empty() && open_.back().is_object; }

    /// None of these is JSON, so only the message differs from the parser's.
    void refuse_slips(std::string_view token, char next) const {
        const char first = token[0];
        if (static_cast<unsigned char>(first) >= 0x80) {
            refuse(
                "a character outside a string is not ASCII; replace curly quotes and non-breaking spaces with plain "
                "ones");
        }
        if (first == '\'') refuse("strings take double quotes, not single ones");
        if (first == '#') refuse("comments start with //, not #");
        if (first == ',' && in_object() && is_digit(previous_[0]) && is_digit(next)) refuse(kCommaInNumber);
        if (first == '"' && has_curly_quote(token)) {
            const bool ends_well =
                token.ends_with('"') && std::string_view(",:]}/ \t\r\n").find(next) != std::string_view::npos;
            if (!ends_well) refuse("a string ends in a curly quote; replace curly quotes with plain ones");
        }
    }

    void follow_structure(char first) {
        if (first == '{' || first == '[') {
            if (open_.size() == limits::kNesting) refuse(fmt::format("nested more than {} deep", limits::kNesting));
            open_.push_back({outline_of_value(first == '{'), first == '{'});
        } else if (open_.empty()) {
            return;
        } else if (first == '}' || first == ']') {
            open_.pop_back();
        } else if (first == ',') {
            ++open_.back().commas;
        } else if (first == ':' && previous_[0] == '"' && in_object()) {
            add_key(open_.back());
        }
    }

    Outline* outline_of_value(bool is_object) {
        if (open_.empty()) return &outline_;
        const Open& around = open_.back();
        if (around.outline == nullptr) return nullptr;
        std::vector<Outline>& siblings = around.outline->inside;
        if (around.is_object) return siblings.empty() ? nullptr : &siblings.back();
        if (!is_object || around.commas >= limits::kCompositeParts) return nullptr;
        siblings.push_back({std::to_string(around.commas), line_});
        return &siblings.back();
    }

    void add_key(Open& object) {
        std::string key = unquoted(previous_);
        if (!object.keys.insert(key).second && !warnings_.full()) {
            warnings_.add(fmt::format("{}: line {}: the key {} is repeated; its last value counts", origin_, line_,
                                      in_quotes(key)));
        }
        if (object.outline != nullptr) object.outline->inside.push_back({std::move(key), line_});
    }

    std::string_view origin_;
    Warnings& warnings_;
    Outline& outline_;
    std::vector<Open> open_;
    std::string_view previous_ = ",";
    int line_ = 1;
};

}  // namespace

std::optional<int> Outline::line_of(const JsonPath& path) const {
    const Outline* place = this;
    for (const std::string& wanted : path) {
        // From the end, as the last of a repeated key counts.
        const auto found = std::find_if(place->inside.rbegin(), place->inside.rend(),
                                        [&](const Outline& inner) { return inner.step == wanted; });
        if (found == place->inside.rend()) return std::nullopt;
        place = &*found;
    }
    return place->line;
}

Json parse_json(std::string_view text, std::string_view origin, Warnings& warnings, Outline& outline) {
    if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
        fail(ErrorKind::config, "{}: line {}: holds zero bytes, as UTF-16 and binary files do; save it as UTF-8 JSON",
             origin, 1 + std::ranges::count(text.substr(0, zero), '\n'));
    }
    const std::string screened = Screen(origin, warnings, outline).run(without_byte_order_mark(text));
    try {
        return Json::parse(screened, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    } catch (const Json::exception& error) {
        const std::string_view message = error.what();  // "[json.exception.ID] parse error at line 1, column 2: ..."
        fail(ErrorKind::config, "{}: {}", origin, shortened(message.substr(message.find(' ') + 1), 300));
    }
}

std::string excerpt(const Json& value) {
    return shortened(value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace), 60);
}

std::string in_quotes(std::string_view text) {
    return excerpt(text);
}

}  // namespace kiln::detail
