#include "ops/encoding.hpp"

namespace kiln::detail {
namespace {

/// The gradient of each product writes out its factors once more.
int points_of(const Encoding& encoding, int copies) {
    constexpr int kPointsOfAnyPart = 8;
    if (std::holds_alternative<Empty>(encoding.kind)) return 0;
    const Composite* composite = encoding.composite();
    if (composite == nullptr) return copies * (kPointsOfAnyPart + encoding.traits().code_points);
    int points = composite->reduction == Reduction::concatenation ? 0 : copies * kPointsOfAnyPart;
    const int copies_of_parts = copies + (composite->reduction == Reduction::product ? 1 : 0);
    for (const Encoding& part : composite->parts) points += points_of(part, copies_of_parts);
    return points;
}

}  // namespace

PartTraits Encoding::traits() const {
    PartTraits result;
    with_part([&](const auto& part) { result = part.traits(n_inputs); });
    if (!warp) return result;
    const PartTraits of_formula = FormulaNode{warp->formula}.traits(0);
    result.code_points += of_formula.code_points;
    result.operations += of_formula.operations;
    return result;
}

std::vector<const Encoding*> grids_of(const Encoding& encoding) {
    std::vector<const Encoding*> grids;
    for_each_leaf(encoding, [&](const Encoding& leaf) {
        if (std::holds_alternative<Grid>(leaf.kind)) grids.push_back(&leaf);
    });
    return grids;
}

bool reduces_by_level(const Encoding& encoding) {
    const Composite* composite = encoding.composite();
    if (composite == nullptr || composite->reduction == Reduction::concatenation) return false;
    const auto* first = std::get_if<Grid>(&composite->parts.front().kind);
    return first != nullptr && std::ranges::all_of(composite->parts, [&](const Encoding& part) {
               const auto* grid = std::get_if<Grid>(&part.kind);
               return grid != nullptr && grid->n_features == first->n_features &&
                      grid->levels.size() == first->levels.size();
           });
}

Encoding shifted(Encoding encoding, int columns) {
    (encoding.warp ? encoding.warp->first_input : encoding.first_input) += columns;
    if (auto* composite = std::get_if<Composite>(&encoding.kind)) {
        for (Encoding& part : composite->parts) part = shifted(std::move(part), columns);
    }
    return encoding;
}

int code_points(const Encoding& encoding) {
    return points_of(encoding, 1);
}

}  // namespace kiln::detail
