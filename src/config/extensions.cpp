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
    if (includes_input(spec.encoding)) used.insert("include_input");
    for (const Layer& layer : spec.layers) {
        if (layer.bias) used.insert("biases");
        if (layer.skip_inputs > 0) used.insert("skip connections");
        if (&layer != &spec.layers.back() && layer.outputs != spec.layers.front().outputs) {
            used.insert("hidden layers of different widths");
        }
        if (layer.activation == Activation::gelu) used.insert("GELU");
        if (layer.activation == Activation::elu) used.insert("ELU");
        if (layer.activation_parameter != default_parameter(layer.activation)) {
            used.insert("a settable frequency, sharpness or slope");
        }
    }
    return used;
}

}  // namespace kiln::detail
