// What a model's encodings ask of its inputs.
#pragma once

#include "console.hpp"

#include <functional>
#include <optional>
#include <span>

namespace kiln::cli {

/// The resolved keys of one node, from a report of `Engine::inspect`.
const Json& keys_of_node(const Json& inspection, const std::string& name);

/// For each column that an encoding reads, that of the model's inputs, or none if a node gives it.
using InputColumns = std::span<const std::optional<std::size_t>>;

/// Those that the outputs which the config keeps depend on, or all.
enum class Nodes { needed, all };

using VisitPart = std::function<void(const Json& keys, InputColumns columns)>;

/// Visits an encoding, and each part of a composite. `fixed_point_pos` is turned off where `tcnn_kernels` makes a grid
/// ignore it.
void for_each_part(Json keys, InputColumns columns, const VisitPart& visit,
                   const std::string& inherited_kernels = "None");

/// The same for each encoding among those nodes.
void for_each_encoding(const Config& config, Nodes nodes, const VisitPart& visit);

/// For each column of the inputs: how many entries or instances it can name, or 0 if it is no index.
std::vector<int> indices_by_column(const Config& config);

/// How a model reads the 32 bits of each input.
enum class InputFormat {
    floats,
    fixed_point,  ///< Its only encoding is a grid with `fixed_point_pos`.
    mixed,        ///< Such a grid is one of several parts.
};

InputFormat input_format(const Config& config);

}  // namespace kiln::cli
