#include "config/extensions.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

bool includes_input(const Encoding& encoding) {
    const auto* composite = std::get_if<Composite>(&encoding.kind);
    return composite && (composite->includes_input || std::ranges::any_of(composite->parts, includes_input));
}

}  // namespace

std::set<std::string> extensions_of(const Spec& spec) {
    std::set<std::string> used;
    if (!spec.input_ranges.empty()) used.insert("input_range");
    if (spec.has_nodes_key) used.insert("graphs");
    for (const Operator& op : spec.operators) {
        const auto* encoding = std::get_if<Encoding>(&op);
        if (encoding != nullptr && includes_input(*encoding)) used.insert("include_input");
        if (encoding != nullptr)
            for_each_part<RandomFourier>(*encoding, [&](const RandomFourier&) { used.insert("RandomFourier"); });
    }
    for (const Encoding* leaf : grids_of(spec)) {
        const Grid& grid = std::get<Grid>(leaf->kind);
        if (grid.is_embedding)
            used.insert("Embedding");
        else if (grid.interpolation == Interpolation::simplex)
            used.insert("Permutohedral");
        else if (grid.n_dims() != leaf->n_inputs)
            used.insert("Planes");
        else if (grid.n_dims() < 2 || grid.n_dims() > 4)
            used.insert("grids of 1 or over 4 inputs");
    }
    if (spec.has_instances()) used.insert("n_instances");
    for (const Layer& layer : spec.layers) {
        if (layer.bias) used.insert("biases");
        if (layer.skip_inputs > 0) used.insert("skip connections");
        if (!layer.is_last() && layer.outputs != (&layer - layer.depth)->outputs) {
            used.insert("hidden layers of different widths");
        }
        const ActivationTraits traits = layer.activation.traits();
        if (!traits.is_in_tcnn) used.emplace(traits.name);
        if (layer.activation.parameter != traits.parameter) {
            used.insert("a settable frequency, sharpness or slope");
        }
    }
    return used;
}

}  // namespace kiln::detail
