// Some encodings can only tell inputs apart within 0..1. This fits the config's `input_range` to the data.
#pragma once

#include "console.hpp"

#include <kiln/config.hpp>

#include <limits>
#include <optional>
#include <span>
#include <string>

namespace kiln::cli {

/// The least and the greatest value in a column.
struct Extent {
    float low = 0;
    float high = 1;
    bool is_whole = true;  ///< No value has a fraction.

    static Extent none() { return {std::numeric_limits<float>::infinity(), -std::numeric_limits<float>::infinity()}; }
};

/// Takes in whole rows. It leaves out values that are not finite.
void widen(std::span<Extent> columns, std::span<const float> rows);

/// For a new model whose config gives no range: the value for that key, if the data needs one.
std::optional<std::string> needed_input_range(const Config& config, std::span<const Extent> columns);

/// Says which column is an index, but holds other values. Empty if there is none.
std::string index_problem(const Config& config, std::span<const Extent> columns);

/// Says which column the model cannot learn with the range that it has. Empty if there is none.
std::string input_range_problem(const Config& config, std::span<const Extent> columns);

/// Whether an encoding, given by its keys, confuses some values with others.
bool needs_a_range(const Json& encoding, std::size_t n_columns);

/// The first of these columns that holds such values, beyond what rounding explains.
std::optional<std::size_t> confused_column(const Json& encoding, std::span<const Extent> columns);

}  // namespace kiln::cli
