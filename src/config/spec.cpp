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

namespace {

/// What keeps a level from telling positions apart. Only tiles do that.
std::string blindness_of(const GridLevel& level, int n_inputs) {
    if (level.indexing == LevelIndexing::first_entry) return "has 2^32 vertices or more, so it reads a single entry";
    for (int axis = 1; level.indexing == LevelIndexing::strided && axis < n_inputs; ++axis) {
        if (level.strides.at(axis - 1) % level.size == 0)
            return fmt::format("repeats at every vertex along axis {}, so it ignores that input", axis);
    }
    return {};
}

}  // namespace

std::string new_model_problem(const Spec& spec) {
    for (const Encoding* encoding : grids_of(spec.encoding)) {
        const Grid& grid = std::get<Grid>(encoding->kind);
        for (std::size_t level = 0; grid.unstated.indexing && level < grid.levels.size(); ++level) {
            const std::string blindness = blindness_of(grid.levels[level], encoding->n_inputs);
            if (blindness.empty()) continue;
            return fmt::format(
                "level {} of a Tiled grid {}; lower n_levels, change per_level_scale, or use a HashGrid "
                R"(("indexing": "Standard" trains it as it is))",
                level, blindness);
        }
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
