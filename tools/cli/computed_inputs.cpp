#include "computed_inputs.hpp"

#include "encodings.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>
#include <set>

namespace kiln::cli {
namespace {

/// A graph whose output is what one node reads, unless that depends on parameters.
std::optional<Config> source_of(const Json& inspection, const Json& reader) {
    const Json& whole = inspection.at("config");
    Json nodes = {{{"name", reader.at("name")}, {"otype", "Identity"}, {"input", reader.at("input")}}};
    std::set<std::string> read;
    const auto note_inputs = [&](const Json& node) {
        for (const auto& slice : node.at("input").get<std::vector<std::string>>())
            read.insert(slice.substr(0, slice.find('[')));
    };
    note_inputs(reader);
    const Json& all = inspection.at("graph").at("nodes");
    for (auto node = all.rbegin(); node != all.rend(); ++node) {
        if (!read.contains(node->at("name"))) continue;
        if (node->at("n_params") != 0) return std::nullopt;
        note_inputs(*node);
        nodes.insert(nodes.begin(), keys_of_node(inspection, node->at("name")));
    }
    Json graph = {{"nodes", nodes}, {"outputs", reader.at("name")}, {"precision", "fp32"}};
    for (const char* key : {"inputs", "input_range", "n_instances"}) {
        if (whole.contains(key)) graph[key] = whole.at(key);
    }
    return Config::parse(graph.dump());
}

/// Over chunks of rows from all through the data, as the CPU is slow.
std::vector<Extent> output_extents(const Engine& cpu, const Config& source, Dataset& data, int n_targets) {
    constexpr std::int64_t kChunks = 64;
    constexpr std::int64_t kChunkRows = 256;
    const Model model(cpu, source);
    const int n_inputs = source.n_input_dims();
    const int n_outputs = source.n_output_dims();
    std::vector<Extent> columns(static_cast<std::size_t>(n_outputs), Extent::none());
    for (std::int64_t first = 0; first < data.rows(); first += std::max(kChunkRows, data.rows() / kChunks)) {
        const std::int64_t rows = std::min(kChunkRows, data.rows() - first);
        std::vector<float> input(static_cast<std::size_t>(rows * n_inputs));
        std::vector<float> target(static_cast<std::size_t>(rows * n_targets));
        std::vector<float> output(static_cast<std::size_t>(rows * n_outputs));
        data.read(first, input, target);
        model.infer({input.data(), rows, n_inputs}, {output.data(), rows, n_outputs});
        widen(columns, output);
    }
    return columns;
}

}  // namespace

std::string computed_input_problem(const Config& config, Dataset& data) {
    const Engine cpu({.device = "cpu"});
    const Json inspection = Json::parse(cpu.inspect(config));
    for (const Json& node : inspection.at("graph").at("nodes")) {
        const Json columns = node.value("input_columns", Json::array());
        const Json& keys = keys_of_node(inspection, node.at("name"));
        if (node.at("needed") == false || std::count(columns.begin(), columns.end(), nullptr) == 0 ||
            !needs_a_range(keys, columns.size()))
            continue;
        const std::optional<Config> source = source_of(inspection, node);
        if (!source) continue;
        const std::vector<Extent> extents = output_extents(cpu, *source, data, config.n_output_dims());
        if (const std::optional<std::size_t> i = confused_column(keys, extents)) {
            return fmt::format("column {} of what the node {} reads runs from {} to {}", *i,
                               node.at("name").get<std::string>(), extents[*i].low, extents[*i].high);
        }
    }
    return {};
}

}  // namespace kiln::cli
