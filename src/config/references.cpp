#include "config/references.hpp"

#include "base/identifier.hpp"
#include "ops/limits.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace kiln::detail {
namespace {

bool is_node_name(std::string_view text) {
    return text.size() <= limits::kNameLength && is_identifier(text);
}

/// An empty text gives no bound, and one that is no count fails.
bool parse_bound(std::string_view text, std::optional<int>& bound) {
    if (text.empty()) return true;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), bound.emplace());
    return error == std::errc() && end == text.data() + text.size() && *bound >= 0 && *bound <= limits::kGraphWidth;
}

}  // namespace

std::optional<Reference> parse_reference(const std::string& text) {
    const std::size_t open = text.find('[');
    Reference reference{text, text.substr(0, open)};
    if (!is_node_name(reference.name)) return {};
    if (open == std::string::npos) return reference;
    if (!text.ends_with(']')) return {};
    std::string inside = text.substr(open + 1, text.size() - open - 2);
    std::erase(inside, ' ');
    const std::size_t colon = inside.find(':');
    if (!parse_bound(inside.substr(0, colon), reference.first)) return {};
    if (colon != std::string::npos)
        return parse_bound(inside.substr(colon + 1), reference.end) ? std::optional(reference) : std::nullopt;
    if (!reference.first) return {};
    reference.end = *reference.first + 1;
    return reference;
}

std::string read_name(Section& section) {
    const std::optional<std::string> name = section.text("name");
    if (!name || !is_node_name(*name))
        section.reject("name", fmt::format("up to {} letters, digits and _, with no digit first", limits::kNameLength));
    return *name;
}

std::vector<Reference> read_references(Section& section, std::string_view key, int max_count) {
    std::vector<Reference> references;
    for (const std::string& text : section.texts(key, max_count)) {
        const std::optional<Reference> reference = parse_reference(text);
        if (!reference) {
            section.refuse_key(key,
                               fmt::format("expected name, name[i] or name[a:b], with columns counted from 0, got {}",
                                           in_quotes(text)));
        }
        references.push_back(*reference);
    }
    return references;
}

Slice slice_of(const Graph& graph, std::size_t node, const Reference& reference, const Section& section,
               std::string_view key) {
    const int width = graph.nodes[node].width;
    const int first = reference.first.value_or(0);
    const int end = reference.end.value_or(width);
    if (first >= width || end > width) {
        section.refuse_key(key, fmt::format("{} is out of range: {} has {} columns, counted from 0",
                                            in_quotes(reference.text), reference.name, width));
    }
    if (end <= first) {
        section.refuse_key(key,
                           fmt::format("{} names no column; a slice runs from its first column to just past its last",
                                       in_quotes(reference.text)));
    }
    return {node, first, end - first};
}

}  // namespace kiln::detail
