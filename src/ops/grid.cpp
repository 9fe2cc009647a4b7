#include "ops/grid.hpp"

#include <fmt/ranges.h>

namespace kiln::detail {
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

constexpr std::string_view kTableSource = R"(static __constant__ const GridLevel kLevels{number}[] = {{
{levels}}};

struct Table{number} {{
    using Element = Stored;
    using Inputs = {inputs};
    static constexpr GridShape kShape = {{
        .dims = {dims}, .axes = {axes:#x}U, .levels = {count}, .features = {features}, .groups = {groups},
        .interpolation = Interpolation::{interpolation}, .hash = GridHash::{hash},
        .fixed_point = {fixed_point}, .stochastic = {stochastic},
        .is_embedding = {is_embedding}, .first_weight = {first_weight}, .first_param = {first_param},
        .first_copy = {first_copy}, .first_gathered = {first_gathered},
        .lone_levels = {lone_levels}, .is_lone_if_near = {is_lone_if_near}, .leaves_marks = {leaves_marks},
        .half_sums = {half_sums}}};
    static KILN_DEVICE GridLevel level(int index) {{ return group_of<{groups}>(kLevels{number}, index); }}
}};

)";

}  // namespace

PartTraits Grid::traits(int /*n_inputs*/) const {
    constexpr int kMostVerticesAtOnce = 16;  // A larger cell is a loop over its faces.
    // Finding a simplex, or a nearest vertex, takes about as much code as a cube of up to four dimensions.
    const int vertices = std::max(n_vertices(), std::min(1 << n_dims(), kMostVerticesAtOnce));
    const int cell_values = group_features() * std::min(vertices, kMostVerticesAtOnce);
    const int lookups = width() / group_features() * vertices;
    return {.padding_value = 0,
            .is_written_by_columns = true,
            .code_points = cell_values,
            .lookups = lookups * (hash == GridHash::rng ? 8 : 1),
            .working_registers = 56 + cell_values / 2,  // Every vertex of a cell is in flight at once.
            .steepness = is_embedding ? 1 : std::max(levels.front().scale, levels.back().scale)};
}

Grid Grid::in_groups() const {
    Grid grouped = *this;
    grouped.n_features = group_features();
    grouped.n_groups = n_features / group_features();
    grouped.levels.clear();
    for (const GridLevel& level : levels) grouped.levels.insert(grouped.levels.end(), grouped.n_groups, level);
    return grouped;
}

std::string Grid::new_model_problem() const {
    for (std::size_t level = 0; unstated.indexing && !is_frozen && level < levels.size(); ++level) {
        const std::string blindness = blindness_of(levels[level], n_dims());
        if (blindness.empty()) continue;
        return fmt::format(
            "level {} of a Tiled grid {}; lower n_levels, change per_level_scale, or use a HashGrid "
            R"(("indexing": "Standard" trains it as it is))",
            level, blindness);
    }
    return {};
}

DeviceType Grid::device_type(const DevicePlace& place) const {
    constexpr std::string_view kInterpolationNames[] = {"nearest", "linear", "smoothstep", "simplex"};
    constexpr std::string_view kHashNames[] = {"coherent_prime", "prime", "reversed_prime", "base_convert", "rng"};
    constexpr std::string_view kIndexingNames[] = {"strided", "hashed", "first_entry"};
    std::string rows;
    for (std::size_t number = 0; number < levels.size(); number += n_groups) {
        const GridLevel& level = levels[number];
        rows += fmt::format("    {{{}, {{{}U}}, {}U, {}, LevelIndexing::{}}},\n", float_literal(level.scale),
                            fmt::join(level.strides, "U, "), level.size, level.first_entry,
                            kIndexingNames[static_cast<int>(level.indexing)]);
    }
    std::uint32_t packed_axes = 0;
    for (std::size_t d = 0; d < axes.size(); ++d) packed_axes |= static_cast<std::uint32_t>(axes[d]) << 4 * d;
    return {"encodings/grid.cuh", fmt::format("Grid<Table{}>", place.table),
            fmt::format(kTableSource, fmt::arg("number", place.table), fmt::arg("levels", rows),
                        fmt::arg("inputs", place.inputs), fmt::arg("dims", n_dims()), fmt::arg("axes", packed_axes),
                        fmt::arg("groups", n_groups), fmt::arg("is_embedding", is_embedding),
                        fmt::arg("first_weight", first_weight), fmt::arg("count", levels.size()),
                        fmt::arg("features", n_features),
                        fmt::arg("interpolation", kInterpolationNames[static_cast<int>(interpolation)]),
                        fmt::arg("hash", kHashNames[static_cast<int>(hash)]), fmt::arg("fixed_point", fixed_point_pos),
                        fmt::arg("stochastic", stochastic_interpolation), fmt::arg("first_param", param_offset),
                        fmt::arg("first_copy", place.first_copy), fmt::arg("first_gathered", place.first_gathered),
                        fmt::arg("lone_levels", place.choices.lone_levels),
                        fmt::arg("is_lone_if_near", place.choices.is_lone_if_near),
                        fmt::arg("leaves_marks", place.choices.leaves_marks),
                        fmt::arg("half_sums", place.choices.half_sums))};
}

}  // namespace kiln::detail
