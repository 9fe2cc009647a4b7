#include "graph/graph.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::detail {

int width_of(std::span<const Slice> slices) {
    int width = 0;
    for (const Slice& slice : slices) width += slice.count;
    return width;
}

Slices columns_of(std::span<const Slice> slices, int first, int count) {
    Slices some;
    for (const Slice& slice : slices) {
        const int begin = std::max(first, 0);
        const int end = std::min(first + count, slice.count);
        if (begin < end) some.push_back({slice.node, slice.first + begin, end - begin});
        first -= slice.count;
    }
    return some;
}

Slices Graph::inputs() const {
    Slices slices;
    for (std::size_t node = 0; node < nodes.size() && nodes[node].is_input(); ++node) slices.push_back(whole(node));
    return slices;
}

int Graph::input_column(const Slice& slice) const {
    int column = slice.first;
    for (std::size_t node = 0; node < slice.node; ++node) column += nodes[node].width;
    return column;
}

std::string Graph::name_of(const Slice& slice) const {
    const std::string& name = nodes[slice.node].name;
    if (is_whole(slice)) return name;
    return slice.count == 1 ? fmt::format("{}[{}]", name, slice.first)
                            : fmt::format("{}[{}:{}]", name, slice.first, slice.first + slice.count);
}

std::vector<bool> Graph::needed_by(std::span<const Slice> values) const {
    std::vector<bool> is_needed(nodes.size());
    for (const Slice& value : values) is_needed[value.node] = true;
    if (instance_node) is_needed[*instance_node] = true;
    for (std::size_t node = nodes.size(); node-- > 0;) {
        if (!is_needed[node]) continue;
        for (const Slice& input : nodes[node].inputs) is_needed[input.node] = true;
    }
    return is_needed;
}

}  // namespace kiln::detail
