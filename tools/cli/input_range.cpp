#include "input_range.hpp"

#include "console.hpp"
#include "encodings.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace kiln::cli {
namespace {

/// What the parts of an encoding that read one input ask of it.
struct Needs {
    bool unit_range = false;
    bool one_period = false;  ///< Waves repeat after 2, but may start anywhere.
    bool raw_bits = false;
    double margin = 0;  ///< OneBlob wraps, so data that reached both 0 and 1 would look the same at its two ends.

    [[nodiscard]] bool met_by(const Extent& data, const Extent& range) const {
        if (raw_bits) return true;
        if (unit_range) return data.low >= range.low && data.high <= range.high;
        return !one_period || double{data.high} - data.low <= 2 * (double{range.high} - range.low);
    }
};

/// Adds what an encoding asks of its own input number `i`.
void add_needs(const Json& encoding, std::size_t i, Needs& needs) {
    const std::string otype = encoding.value("otype", "Identity");
    const bool is_nrc = otype == "NRC" || otype == "OneBlobFrequency";
    if (otype.ends_with("Grid") || otype == "Planes" || otype == "Permutohedral") {
        (encoding.value("fixed_point_pos", false) ? needs.raw_bits : needs.unit_range) = true;
    } else if (otype == "OneBlob" || (is_nrc && i >= 3 && i < 8)) {
        needs.unit_range = true;
        needs.margin = std::max(needs.margin, std::min(1 / encoding.at("n_bins").get<double>(), 0.25));
    } else if (otype == "Frequency" || otype == "TriangleWave" || (is_nrc && i < 3)) {
        needs.one_period |= !encoding.value("include_input", false);
    }
}

VisitPart adding_to(std::vector<Needs>& needs) {
    return [&needs](const Json& encoding, InputColumns columns) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
            if (const std::optional<std::size_t> column = columns[i]) add_needs(encoding, i, needs[*column]);
        }
    };
}

std::vector<Needs> needs_of(const Config& config, Nodes nodes) {
    std::vector<Needs> needs(static_cast<std::size_t>(config.n_input_dims()));
    for_each_encoding(config, nodes, adding_to(needs));
    return needs;
}

std::vector<Needs> needs_of(const Json& encoding, std::size_t n_columns) {
    std::vector<Needs> needs(n_columns);
    std::vector<std::optional<std::size_t>> columns;
    while (columns.size() < n_columns) columns.emplace_back(columns.size());
    for_each_part(encoding, columns, adding_to(needs));
    return needs;
}

Extent range_around(const Extent& data, double margin) {
    const double length = double{data.high} - data.low;
    // A constant goes in the middle of a range that is wide enough for floats to tell its ends apart.
    const double room =
        length < 1e-30 ? std::max(0.5, std::abs(data.low) / 1024.0) : length * margin / (1 - 2 * margin);
    return {static_cast<float>(data.low - room), static_cast<float>(data.high + room)};
}

}  // namespace

void widen(std::span<Extent> columns, std::span<const float> rows) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
        Extent& column = columns[i % columns.size()];
        const float value = rows[i];
        if (!std::isfinite(value)) continue;
        column = {std::min(column.low, value), std::max(column.high, value),
                  column.is_whole && value == std::floor(value)};
    }
}

std::optional<std::string> needed_input_range(const Config& config, std::span<const Extent> columns) {
    const Json resolved = Json::parse(config.json());
    if (resolved.contains("input_range")) return std::nullopt;
    // The checkpoint holds the whole graph, whose other outputs may be trained later.
    const std::vector<Needs> needs = needs_of(config, Nodes::all);
    const auto is_met = [](const Needs& need, const Extent& data) { return need.met_by(data, {}); };
    if (std::ranges::equal(needs, columns, is_met)) return std::nullopt;
    std::vector<std::string> ranges;
    for (std::size_t i = 0; i < columns.size(); ++i) {
        const Extent range = needs[i].met_by(columns[i], {}) ? Extent{} : range_around(columns[i], needs[i].margin);
        ranges.push_back(fmt::format("[{},{}]", range.low, range.high));
    }
    return fmt::format("[{}]", fmt::join(ranges, ","));
}

std::string index_problem(const Config& config, std::span<const Extent> columns) {
    const std::vector<int> n_indices = indices_by_column(config);
    for (std::size_t i = 0; i < columns.size(); ++i) {
        const Extent& data = columns[i];
        if (n_indices[i] == 0 || (data.is_whole && data.low >= 0 && data.high < static_cast<float>(n_indices[i])))
            continue;
        return fmt::format("input {} is an index, a whole number from 0 to {}, but its values run from {} to {}{}", i,
                           n_indices[i] - 1, data.low, data.high, data.is_whole ? "" : " and have fractions");
    }
    return {};
}

std::string input_range_problem(const Config& config, std::span<const Extent> columns) {
    const Json resolved = Json::parse(config.json());
    const std::vector<Needs> needs = needs_of(config, Nodes::needed);
    for (std::size_t i = 0; i < columns.size(); ++i) {
        const Json ends = resolved.contains("input_range") ? resolved["input_range"].at(i) : Json{0, 1};
        const Extent range = {ends.at(0).get<float>(), ends.at(1).get<float>()};
        if (needs[i].met_by(columns[i], range)) continue;
        return fmt::format("column {} runs from {} to {}, but the model's input_range for it is [{}, {}]", i,
                           columns[i].low, columns[i].high, range.low, range.high);
    }
    return {};
}

bool needs_a_range(const Json& encoding, std::size_t n_columns) {
    return std::ranges::any_of(needs_of(encoding, n_columns),
                               [](const Needs& need) { return need.unit_range || need.one_period; });
}

std::optional<std::size_t> confused_column(const Json& encoding, std::span<const Extent> columns) {
    constexpr float kRounding = 1e-3F;
    const std::vector<Needs> needs = needs_of(encoding, columns.size());
    for (std::size_t i = 0; i < columns.size(); ++i) {
        if (!needs[i].met_by(columns[i], {-kRounding, 1 + kRounding})) return i;
    }
    return std::nullopt;
}

}  // namespace kiln::cli
