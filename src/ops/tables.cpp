#include "ops/tables.hpp"

#include "ops/limits.hpp"

namespace kiln::detail {

Encoding read_embedding(Keys& keys, const Reading& reading) {
    if (reading.n_inputs != 1)
        keys.refuse(fmt::format("an Embedding takes 1 input, which is its index, not {}", reading.n_inputs));
    const auto entries = static_cast<std::uint32_t>(keys.required_integer("n_entries", {1, limits::kEmbeddingEntries}));
    Grid grid;
    grid.n_features = keys.required_integer("n_output_dims", {1, limits::kEmbeddingWidth});
    grid.axes = {0};
    grid.interpolation = Interpolation::nearest;
    grid.is_embedding = true;
    grid.weighting = LevelWeighting::none;
    grid.levels = {{.scale = static_cast<float>(entries - 1), .resolution = entries, .size = entries}};
    grid.n_params = std::int64_t{entries} * grid.n_features;
    return Encoding::of(std::move(grid), reading.first_input, 1);
}

Encoding read_permutohedral(Keys& keys, const Reading& reading) {
    if (reading.n_inputs < 2 || reading.n_inputs > limits::kSimplexDims)
        keys.refuse(fmt::format("Permutohedral takes 2 to {} inputs, not {}", limits::kSimplexDims, reading.n_inputs));
    return Encoding::of(Grid::read_levels(keys, reading, GridForm::simplices), reading.first_input, reading.n_inputs);
}

Composite read_planes(Keys& keys, const Reading& reading, Reduction reduction) {
    if (reading.n_inputs < 3 || reading.n_inputs > 4)
        keys.refuse(fmt::format("Planes takes 3 or 4 inputs, not {}", reading.n_inputs));
    Reading of_plane = reading;
    of_plane.n_inputs = 2;
    of_plane.finest_resolution.reset();
    Grid plane = Grid::read_levels(keys, of_plane, GridForm::plane);

    const bool multiplies = reduction == Reduction::product;
    Composite planes{reduction, {}};
    for (int second = 1; second < reading.n_inputs; ++second) {
        // As in K-Planes: those in space start between 0.1 and 0.5, and those along time near 1.
        if (multiplies) plane.initial_center = second < 3 ? 0.3F : 1;
        if (multiplies) plane.initial_bound = second < 3 ? 0.2F : kInitialGridBound;
        for (int first = 0; first < second; ++first) {
            plane.axes = {first, second};
            planes.parts.push_back(Encoding::of(plane, reading.first_input, reading.n_inputs));
            // A level's weight must count once in a product.
            plane.weighting = multiplies ? LevelWeighting::none : LevelWeighting::shared;
        }
    }
    return planes;
}

}  // namespace kiln::detail
