// How a graph's config names a value: `name`, `name[i]` or `name[a:b]`.
#pragma once

#include "config/section.hpp"
#include "graph/graph.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

struct Reference {
    std::string text;
    std::string name = {};
    std::optional<int> first = {};  ///< A missing end is that of the value.
    std::optional<int> end = {};
};

/// Nothing if the text has none of the three forms.
std::optional<Reference> parse_reference(const std::string& text);

/// The `name` of an input or a node.
std::string read_name(Section& section);

/// One reference, or a list of them.
std::vector<Reference> read_references(Section& section, std::string_view key, int max_count);

/// The columns that a reference names in that node. Fails, at `key`, unless the node has them.
Slice slice_of(const Graph& graph, std::size_t node, const Reference& reference, const Section& section,
               std::string_view key);

}  // namespace kiln::detail
