#include "io/peer_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace kiln::detail::io {
namespace {

using Faults = std::set<std::string>;

// In front of an MLP, the first part decides how tiny-cuda-nn lays out the features of all.
bool features_are_sample_major(const Spec& spec) {
    const Encoding* first = &spec.encoding;
    while (const auto* composite = std::get_if<Composite>(&first->kind)) first = &composite->parts.front();
    return spec.layers.empty() ||
           !(std::holds_alternative<Grid>(first->kind) || std::holds_alternative<SphericalHarmonics>(first->kind));
}

// These growth factors give whole scales too, but a GPU has never been seen to round one of those up.
bool grows_safely(const Grid& grid) {
    const float growth = (grid.levels.at(1).scale + 1) / (grid.levels.at(0).scale + 1);
    return growth == 1 || growth == 1.5F || growth == 2;
}

void add_grid_faults(const Grid& grid, Faults& faults) {
    if (grid.fixed_point_pos) faults.insert("without its JIT, it ignores fixed_point_pos and reads floats");
    // Level 0 involves no rounding, and a hashed level makes no use of its resolution.
    const auto whole = std::find_if(grid.levels.begin() + 1, grid.levels.end(), [](const GridLevel& level) {
        return level.indexing == LevelIndexing::strided && level.scale == std::ceil(level.scale);
    });
    if (whole != grid.levels.end() && !grows_safely(grid)) {
        faults.insert(fmt::format(
            "without its JIT, it may index grid level {} with too high a resolution, as its scale is exactly {}",
            whole - grid.levels.begin(), whole->scale));
    }
}

void add_encoding_faults(const Encoding& encoding, bool sample_major, Faults& faults) {
    if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        for (const Encoding& part : composite->parts) add_encoding_faults(part, sample_major, faults);
    } else if (const auto* grid = std::get_if<Grid>(&encoding.kind)) {
        add_grid_faults(*grid, faults);
    } else if (const auto* blob = std::get_if<OneBlob>(&encoding.kind); blob && blob->n_bins >= 64 && sample_major) {
        faults.insert("without its JIT, it corrupts every 32nd bin of a OneBlob with 64 bins or more");
    } else if (encoding.padding > 0 && std::holds_alternative<Empty>(encoding.kind)) {
        faults.insert("with its JIT, it pads Empty with zeros in place of ones");
    } else if (encoding.padding > 0 && std::holds_alternative<SphericalHarmonics>(encoding.kind)) {
        faults.insert("with its JIT, it pads SphericalHarmonics after the features in place of before");
    }
}

bool uses_average(const OptimizerSpec& spec) {
    return std::holds_alternative<Average>(spec.kind) || std::ranges::any_of(spec.nested, uses_average);
}

bool includes_input(const Encoding& encoding) {
    const auto* composite = std::get_if<Composite>(&encoding.kind);
    return composite && (composite->includes_input || std::ranges::any_of(composite->parts, includes_input));
}

}  // namespace

std::set<std::string> peer_lacks(const Spec& spec) {
    std::set<std::string> lacks;
    if (!spec.input_ranges.empty()) lacks.insert("input_range");
    if (includes_input(spec.encoding)) lacks.insert("include_input");
    for (const Layer& layer : spec.layers) {
        if (layer.bias) lacks.insert("biases");
        if (layer.skip_inputs > 0) lacks.insert("skip connections");
        if (&layer != &spec.layers.back() && layer.outputs != spec.layers.front().outputs) {
            lacks.insert("hidden layers of different widths");
        }
        if (layer.activation == Activation::gelu) lacks.insert("GELU");
        if (layer.activation == Activation::elu) lacks.insert("ELU");
        if (layer.activation_parameter != default_parameter(layer.activation)) {
            lacks.insert("a settable frequency, sharpness or slope");
        }
    }
    return lacks;
}

std::set<std::string> peer_faults(const Spec& spec) {
    Faults faults;
    add_encoding_faults(spec.encoding, features_are_sample_major(spec), faults);
    if (uses_average(spec.optimizer)) faults.insert("its Average optimizer adds the initial weights to the mean");
    return faults;
}

}  // namespace kiln::detail::io
