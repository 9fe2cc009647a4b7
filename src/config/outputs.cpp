#include "config/outputs.hpp"

#include "base/fail.hpp"
#include "config/references.hpp"

#include <fmt/ranges.h>

#include <bit>

namespace kiln::detail {

std::size_t position_of(std::string_view name, const Graph& graph, std::span<const Slice> among,
                        std::string_view role) {
    // Every spelling of a slice finds it.
    const std::optional<Reference> wanted = parse_reference(std::string(name));
    for (std::size_t i = 0; wanted && i < among.size(); ++i) {
        const auto& [node, first, count] = among[i];
        if (graph.nodes[node].name == wanted->name && first == wanted->first.value_or(0) &&
            first + count == wanted->end.value_or(graph.nodes[node].width))
            return i;
    }
    std::vector<std::string> names;
    for (const Slice& slice : among) names.push_back(graph.name_of(slice));
    fail(ErrorKind::argument, "the model has no {} named {}; it has {}", role, in_quotes(name), fmt::join(names, ", "));
}

OutputSet output_set(const Graph& graph, std::span<const std::string> names) {
    OutputSet set = 0;
    for (const std::string& name : names) set |= OutputSet{1} << position_of(name, graph, graph.outputs, "output");
    return set == 0 || std::popcount(set) == std::ssize(graph.outputs) ? kAllOutputs : set;
}

Slices outputs_in(const Graph& graph, OutputSet set) {
    Slices outputs;
    for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
        if ((set >> i & 1) != 0) outputs.push_back(graph.outputs[i]);
    }
    return outputs;
}

void keep_outputs(Spec& spec, const Slices& outputs) {
    spec.set_outputs(outputs);
    if (const std::string problem = spec.loss.problem(spec.n_outputs); !problem.empty()) {
        spec.loss = {};
        spec.training_problem = problem;
    }
}

}  // namespace kiln::detail
