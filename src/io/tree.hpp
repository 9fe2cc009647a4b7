// JSON text or MessagePack in a file, as a tree of values within the limits of io/limits.hpp.
#pragma once

#include "config/json_text.hpp"
#include "io/tree_feed.hpp"

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace kiln::detail::io {

/// If it is malformed, the message begins with `fault`. Lists under the `unkept` keys come back empty, and what they
/// hold does not count as values.
Json read_tree(InputFile& file, Extent extent, TreeFormat format, std::string_view fault,
               std::span<const std::string_view> unkept = {});

/// The length of a packed array: a `bin` value, or `{"bytes": [...]}` under a key that ends in `_binary`.
/// Nothing for any other value.
std::optional<std::uint64_t> packed_bytes(const Json& value);

/// A `bin` value stays in the file until this is called.
void read_packed(InputFile& file, const Json& value, void* into);

}  // namespace kiln::detail::io
