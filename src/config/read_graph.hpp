// A config that lists its inputs, nodes and outputs.
#pragma once

#include "config/section.hpp"
#include "config/spec.hpp"

namespace kiln::detail {

void read_graph(Section& top, Spec& spec);

/// After the inputs: adds the one that names a row's instance, if the config has `n_instances`.
bool read_instances(Section& top, Spec& spec);

/// These add a node of that kind, with the keys that such a section has in tiny-cuda-nn, and return its number.
std::size_t add_encoding(Section& section, Node node, EncodingOptions options, Spec& spec);
std::size_t add_mlp(Section& section, Node node, Spec& spec);

}  // namespace kiln::detail
