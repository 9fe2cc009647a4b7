#include "encodings.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace kiln::cli {

void for_each_part(Json keys, InputColumns columns, const VisitPart& visit, const std::string& inherited_kernels) {
    const std::string kernels = keys.value("tcnn_kernels", inherited_kernels);
    if (kernels == "Precompiled" && keys.contains("fixed_point_pos")) keys["fixed_point_pos"] = false;
    visit(keys, columns);
    for (const Json& part : keys.value("nested", Json::array())) {
        for_each_part(part,
                      columns.subspan(part.at("dims_to_encode_begin").get<std::size_t>(),
                                      part.at("n_dims_to_encode").get<std::size_t>()),
                      visit, kernels);
    }
}

const Json& keys_of_node(const Json& inspection, const std::string& name) {
    const Json& config = inspection.at("config");
    if (!config.contains("nodes")) return config.at(name);
    const Json& nodes = config.at("nodes");
    return *std::find_if(nodes.begin(), nodes.end(), [&](const Json& node) { return node.at("name") == name; });
}

void for_each_encoding(const Config& config, Nodes nodes, const VisitPart& visit) {
    const Json inspection = Json::parse(Engine({.device = "cpu"}).inspect(config));
    for (const Json& node : inspection.at("graph").at("nodes")) {
        if (!node.contains("input_columns") || (nodes == Nodes::needed && node.at("needed") == false)) continue;
        std::vector<std::optional<std::size_t>> columns;
        for (const Json& column : node.at("input_columns"))
            columns.push_back(column.is_null() ? std::nullopt : std::optional(column.get<std::size_t>()));
        for_each_part(keys_of_node(inspection, node.at("name")), columns, visit);
    }
}

std::vector<int> indices_by_column(const Config& config) {
    std::vector<int> all;
    for (const Port& port : config.inputs()) all.insert(all.end(), port.n_indices.begin(), port.n_indices.end());
    return all;
}

InputFormat input_format(const Config& config) {
    int parts = 0;
    int columns_as_bits = 0;
    for_each_encoding(config, Nodes::needed, [&](const Json& keys, InputColumns columns) {
        ++parts;
        if (keys.value("fixed_point_pos", false)) columns_as_bits += static_cast<int>(columns.size());
    });
    if (columns_as_bits == 0) return InputFormat::floats;
    return parts == 1 && columns_as_bits == config.n_input_dims() ? InputFormat::fixed_point : InputFormat::mixed;
}

}  // namespace kiln::cli
