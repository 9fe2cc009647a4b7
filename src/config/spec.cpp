#include "config/spec.hpp"

#include <fmt/core.h>

#include <algorithm>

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

std::string new_model_problem(const Spec& spec) {
    for (const Encoding* encoding : grids_of(spec.encoding)) {
        const Grid& grid = std::get<Grid>(encoding->kind);
        const auto level = std::ranges::find(grid.levels, LevelIndexing::first_entry, &GridLevel::indexing);
        if (level == grid.levels.end() || !grid.unstated.indexing) continue;
        return fmt::format(
            "level {} of a Tiled grid has 2^32 vertices or more, so it reads a single entry and can learn nothing; "
            R"(lower n_levels or per_level_scale, or use a HashGrid ("indexing": "Standard" trains it as it is))",
            level - grid.levels.begin());
    }
    return {};
}

std::string foreign_weights_problem(const Spec& spec) {
    for (const Encoding* encoding : grids_of(spec.encoding)) {
        const Grid& grid = std::get<Grid>(encoding->kind);
        if (!grid.unstated.indexing || !grid.indexings_differ) continue;
        return "tiny-cuda-nn changed how it indexes this grid's finest levels on 24 June 2025 (commit f46b652), and "
               "weights do not tell their age; set encoding.indexing to Legacy if an earlier version trained them, "
               "and else to Standard";
    }
    return {};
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
