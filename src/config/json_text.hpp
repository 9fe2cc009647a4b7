// JSON as people write it: with comments, trailing commas or a byte order mark.
#pragma once

#include "config/warnings.hpp"

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

using Json = nlohmann::json;

/// Keys and array indices, from the top level down.
using JsonPath = std::vector<std::string>;

/// Where a text has its keys, and the objects of its arrays.
struct Outline {
    std::string step;
    int line = 1;
    std::vector<Outline> inside = {};

    [[nodiscard]] std::optional<int> line_of(const JsonPath& path) const;
};

inline constexpr std::string_view kCommaInNumber =
    "a number has a decimal comma or a thousands separator; write it as in 1.5 or 20000";

/// Errors, and warnings of repeated keys, begin with `origin` and name the line.
Json parse_json(std::string_view text, std::string_view origin, Warnings& warnings, Outline& outline);

/// A value as a message quotes it: on one line, and cut short if it is long.
std::string excerpt(const Json& value);
std::string in_quotes(std::string_view text);

}  // namespace kiln::detail
