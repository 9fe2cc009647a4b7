#include "config/code_size.hpp"

#include <set>
#include <utility>

namespace kiln::detail {
namespace {

constexpr int kPointsOfAnyPart = 8;

/// The gradient of each product writes out its factors once more.
int points_of(const Encoding& encoding, int copies) {
    if (std::holds_alternative<Empty>(encoding.kind)) return 0;
    if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        int points = composite->reduction == Reduction::concatenation ? 0 : copies * kPointsOfAnyPart;
        const int copies_of_parts = copies + (composite->reduction == Reduction::product ? 1 : 0);
        for (const Encoding& part : composite->parts) points += points_of(part, copies_of_parts);
        return points;
    }
    int unrolled = 0;
    if (const auto* grid = std::get_if<Grid>(&encoding.kind)) unrolled = grid->n_features << encoding.n_inputs;
    if (const auto* harmonics = std::get_if<SphericalHarmonics>(&encoding.kind)) {
        unrolled = harmonics->degree * harmonics->degree;
    }
    return copies * (kPointsOfAnyPart + unrolled);
}

}  // namespace

int code_points(const Encoding& encoding) {
    return points_of(encoding, 1);
}

int count_layer_shapes(const Spec& spec) {
    std::set<std::pair<int, int>> shapes;
    for (const Layer& layer : spec.layers) shapes.emplace(layer.inputs, layer.outputs);
    return static_cast<int>(shapes.size());
}

}  // namespace kiln::detail
