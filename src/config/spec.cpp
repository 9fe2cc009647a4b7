#include "config/spec.hpp"

namespace kiln::detail {

float default_parameter(Activation activation) {
    switch (activation) {
        case Activation::sine: return 1;
        case Activation::softplus: return 10;
        case Activation::leaky_relu: return 0.01F;
        default: return 0;
    }
}

std::vector<const Encoding*> grids_of(const Encoding& encoding) {
    if (std::holds_alternative<Grid>(encoding.kind)) return {&encoding};
    std::vector<const Encoding*> grids;
    if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        for (const Encoding& part : composite->parts) {
            for (const Encoding* grid : grids_of(part)) grids.push_back(grid);
        }
    }
    return grids;
}

std::int64_t n_matrix_params(const Spec& spec) {
    if (spec.layers.empty()) return 0;
    const Layer& last = spec.layers.back();
    return last.param_offset + std::int64_t{last.stored_outputs} * last.inputs;
}

std::int64_t n_network_params(const Spec& spec) {
    std::int64_t count = n_matrix_params(spec);
    for (const Layer& layer : spec.layers) count += layer.bias ? layer.stored_outputs : 0;
    return count;
}

}  // namespace kiln::detail
