// A model's graph for people, from a report of `Engine::inspect`.
#pragma once

#include "console.hpp"

#include <string>

namespace kiln::cli {

/// A line for each node, beside lines that lead from each value to the nodes that read it.
std::string graph_as_text(const Json& report);

/// In Graphviz's language.
std::string graph_as_dot(const Json& report);

}  // namespace kiln::cli
