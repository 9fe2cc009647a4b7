// JSON as people write it: with comments, trailing commas or a byte order mark.
#pragma once

#include <kiln/error.hpp>

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

namespace kiln::detail {

using Json = nlohmann::json;

/// Errors, and warnings of repeated keys, begin with `origin` and name the line.
Json parse_json(std::string_view text, std::string_view origin, const Log& log);

/// A value as a message quotes it: on one line, and cut short if it is long.
std::string excerpt(const Json& value);

}  // namespace kiln::detail
