// Asking a model for only some of its outputs.
#pragma once

#include "config/spec.hpp"

#include <span>
#include <string_view>

namespace kiln::detail {

/// Where a name stands among a graph's inputs or outputs. Fails, naming them all, unless it is one of those.
std::size_t position_of(std::string_view name, const Graph& graph, std::span<const Slice> among, std::string_view role);

/// With no names, all.
OutputSet output_set(const Graph& graph, std::span<const std::string> names);
Slices outputs_in(const Graph& graph, OutputSet set);

/// Leaves a spec these outputs alone. Its parameters stay as they are.
void keep_outputs(Spec& spec, const Slices& outputs);

}  // namespace kiln::detail
