// Asking a model for only some of its outputs.
#pragma once

#include "config/spec.hpp"

#include <span>
#include <string_view>

namespace kiln::detail {

/// Where a name stands among a graph's inputs or outputs. Fails, naming them all, unless it is one of those.
std::size_t position_of(std::string_view name, const Graph& graph, std::span<const Slice> among, std::string_view role);

/// A bit for each of a model's outputs, in their order.
using OutputSet = std::uint64_t;

/// The one set that stands for them all.
constexpr OutputSet kAllOutputs = ~OutputSet{0};

/// With no names, all.
OutputSet output_set(const Graph& graph, std::span<const std::string> names);
Slices outputs_in(const Graph& graph, OutputSet set);

/// Leaves a spec these outputs alone. Its parameters stay as they are.
void keep_outputs(Spec& spec, const Slices& outputs);

}  // namespace kiln::detail
