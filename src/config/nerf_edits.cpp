#include "config/nerf_edits.hpp"

#include "config/spelling.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace kiln::detail {
namespace {

bool has_own_activation(const Json& root) {
    const Json& section = root.at("rgb_network");
    const auto name = section.find("output_activation");
    return name != section.end() && name->is_string() && !same_name(name->get_ref<const std::string&>(), "None");
}

}  // namespace

std::array<NerfPart, 4> nerf_parts(bool has_raw_color) {
    return {{{"encoding", "features"},
             {"network", "geometry"},
             {"dir_encoding", "view"},
             {"rgb_network", has_raw_color ? "raw_color" : "color"}}};
}

bool aim_nerf_edit(const Json& root, JsonPath& path) {
    const std::array parts = nerf_parts(has_own_activation(root));
    const bool names_node = path[0] == "nodes";
    const std::size_t key = names_node ? 2 : 1;
    for (const auto& part : parts) {
        const auto& [section, node] = part;
        if (path.size() <= key) break;
        if (names_node ? path[1] != node && path[1] != std::to_string(&part - parts.data()) : path[0] != section)
            continue;
        // Only a graph has the first four keys, and a section leaves no choice of what the colour is like.
        const bool is_for_graph = path[key] == "frozen" || path[key] == "input" || path[key] == "name" ||
                                  path[key] == "alignment" ||
                                  (path[key] == "n_output_dims" && section == "rgb_network") ||
                                  (path[key] == "output_activation" && node == "color");
        JsonPath aimed = is_for_graph ? JsonPath{"nodes", node} : JsonPath{section};
        aimed.insert(aimed.end(), path.begin() + static_cast<std::ptrdiff_t>(key), path.end());
        path = std::move(aimed);
        return is_for_graph;
    }
    return names_node || path[0] == "outputs";
}

}  // namespace kiln::detail
