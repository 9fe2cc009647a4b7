#include "config/read_encoding.hpp"

#include "config/code_size.hpp"
#include "config/limits.hpp"
#include "config/padding.hpp"
#include "config/read_grid.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace kiln::detail {
namespace {

enum class Otype {
    hash_grid,
    dense_grid,
    tiled_grid,
    identity,
    frequency,
    triangle_wave,
    one_blob,
    spherical_harmonics,
    empty,
    composite,
    nrc,
};

constexpr Named<Otype> kOtypes[] = {
    {"Grid", Otype::hash_grid},
    {"HashGrid", Otype::hash_grid},
    {"DenseGrid", Otype::dense_grid},
    {"TiledGrid", Otype::tiled_grid},
    {"Identity", Otype::identity},
    {"Frequency", Otype::frequency},
    {"TriangleWave", Otype::triangle_wave},
    {"OneBlob", Otype::one_blob},
    {"SphericalHarmonics", Otype::spherical_harmonics},
    {"Empty", Otype::empty},
    {"Composite", Otype::composite},
    {"NRC", Otype::nrc},
    {"OneBlobFrequency", Otype::nrc},
};

constexpr Named<Reduction> kReductions[] = {
    {"Concatenation", Reduction::concatenation}, {"Sum", Reduction::sum}, {"Product", Reduction::product}};

/// A run of the model's inputs.
struct Inputs {
    int first = 0;
    int count = 0;
};

Encoding read_any(Section& section, Inputs inputs, int& parts_so_far);

void check_width(const Section& section, const Encoding& encoding) {
    if (encoding.width > limits::kWidth) {
        section.refuse(fmt::format("gives {} features, and the limit is {}", encoding.width, limits::kWidth));
    }
}

Encoding make(decltype(Encoding::kind) kind, Inputs inputs, int width) {
    return {std::move(kind), inputs.first, inputs.count, width, 0};
}

Encoding read_grid_encoding(Section& section, Inputs inputs, std::string_view default_type) {
    const Grid grid = read_grid(section, inputs.count, default_type);
    return make(grid, inputs, static_cast<int>(grid.levels.size()) * grid.n_features);
}

int read_frequency_count(Section& section) {
    return section.integer("n_frequencies", 12, {1, limits::kFrequencies});
}

Encoding read_frequency(Section& section, Inputs inputs) {
    const int count = read_frequency_count(section);
    return make(Frequency{count}, inputs, 2 * count * inputs.count);
}

Encoding read_triangle_wave(Section& section, Inputs inputs) {
    const int count = read_frequency_count(section);
    return make(TriangleWave{count}, inputs, count * inputs.count);
}

Encoding read_one_blob(Section& section, Inputs inputs, int default_bins) {
    const int bins = section.integer("n_bins", default_bins, {1, limits::kBins});
    if (!std::has_single_bit(static_cast<unsigned>(bins))) section.reject("n_bins", "a power of two");
    return make(OneBlob{bins}, inputs, bins * inputs.count);
}

Encoding read_spherical_harmonics(Section& section, Inputs inputs) {
    if (inputs.count != 3) section.refuse(fmt::format("SphericalHarmonics takes 3 inputs, not {}", inputs.count));
    const int degree = section.integer("degree", 4, {1, 8});
    return make(SphericalHarmonics{degree}, inputs, degree * degree);
}

Encoding read_nrc(Section& section, Inputs inputs) {
    if (inputs.count < 8) section.refuse(fmt::format("NRC takes at least 8 inputs, not {}", inputs.count));
    Composite composite;
    composite.parts.push_back(read_triangle_wave(section, {inputs.first, 3}));
    composite.parts.push_back(read_one_blob(section, {inputs.first + 3, 5}, 4));
    if (const int rest = inputs.count - 8; rest > 0) {
        composite.parts.push_back(make(Identity{}, {inputs.first + 8, rest}, rest));
    }
    const int width = align_parts(composite);
    return make(std::move(composite), inputs, width);
}

/// The inputs of each part, counted from the composite's first.
std::vector<Inputs> share_inputs(const Section& composite, std::vector<Section>& parts, int n_inputs) {
    constexpr std::string_view kCountKey = "n_dims_to_encode";
    constexpr std::string_view kBeginKey = "dims_to_encode_begin";
    const bool placed = std::any_of(parts.begin(), parts.end(), [&](Section& part) { return part.has(kBeginKey); });

    std::vector<std::optional<int>> counts;
    int claimed = 0;
    bool rest_taken = false;
    for (Section& part : parts) {
        counts.push_back(part.optional_integer(kCountKey, {0, limits::kWidth}));
        claimed += counts.back().value_or(0);
        if (counts.back()) continue;
        if (placed) part.reject(kCountKey, "a count in every part once one has dims_to_encode_begin");
        if (rest_taken) part.reject(kCountKey, "a count, as only one part may take the remaining inputs");
        rest_taken = true;
    }
    if (!placed && claimed > n_inputs) {
        composite.refuse(
            fmt::format("the parts' {} add up to {}, but there are {} inputs", kCountKey, claimed, n_inputs));
    }

    std::vector<Inputs> shares;
    int cursor = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        const Inputs share{parts[i].optional_integer(kBeginKey, {0, limits::kWidth}).value_or(cursor),
                           counts[i].value_or(n_inputs - claimed)};
        cursor = share.first + share.count;
        if (share.count > 0 && cursor > n_inputs) {
            parts[i].refuse(
                fmt::format("reads inputs {} to {}, but the last input is {}", share.first, cursor - 1, n_inputs - 1));
        }
        shares.push_back(share);
    }
    return shares;
}

Encoding read_composite(Section& section, Inputs inputs, int& parts_so_far) {
    Composite composite;
    composite.reduction = section.choice("reduction", "Concatenation", kReductions);
    std::vector<Section> parts = section.objects("nested", limits::kCompositeParts);
    const std::vector<Inputs> shares = share_inputs(section, parts, inputs.count);
    for (std::size_t i = 0; i < parts.size(); ++i) {
        if (shares[i].count == 0) continue;
        if (++parts_so_far > limits::kCompositeParts) {
            parts[i].refuse(fmt::format("an encoding may have at most {} parts in all", limits::kCompositeParts));
        }
        composite.parts.push_back(read_any(parts[i], {inputs.first + shares[i].first, shares[i].count}, parts_so_far));
        parts[i].record("dims_to_encode_begin", shares[i].first);
        parts[i].record("n_dims_to_encode", shares[i].count);
        section.close_element("nested", parts[i]);
    }
    if (composite.parts.empty()) section.reject("nested", "at least one part that has inputs");

    const int width = align_parts(composite);
    for (const Encoding& part : composite.parts) {
        if (composite.reduction != Reduction::concatenation && part.width != width) {
            section.refuse(
                fmt::format("the parts of a Sum or Product must be equally wide, not {} and {}", width, part.width));
        }
    }
    return make(std::move(composite), inputs, width);
}

Encoding read_by_otype(Section& section, Inputs inputs, int& parts_so_far) {
    switch (section.choice("otype", "OneBlob", kOtypes)) {
        case Otype::hash_grid: return read_grid_encoding(section, inputs, "Hash");
        case Otype::dense_grid: return read_grid_encoding(section, inputs, "Dense");
        case Otype::tiled_grid: return read_grid_encoding(section, inputs, "Tiled");
        case Otype::identity:
            return make(Identity{section.real("scale", 1), section.real("offset", 0)}, inputs, inputs.count);
        case Otype::frequency: return read_frequency(section, inputs);
        case Otype::triangle_wave: return read_triangle_wave(section, inputs);
        case Otype::one_blob: return read_one_blob(section, inputs, 16);
        case Otype::spherical_harmonics: return read_spherical_harmonics(section, inputs);
        case Otype::composite: return read_composite(section, inputs, parts_so_far);
        case Otype::nrc: return read_nrc(section, inputs);
        case Otype::empty: break;
    }
    return make(Empty{}, inputs, 0);
}

Encoding after_raw_inputs(const Section& section, Encoding encoding, Inputs inputs) {
    for (const Encoding* grid : grids_of(encoding)) {
        if (std::get<Grid>(grid->kind).fixed_point_pos) {
            section.reject("include_input", "false, as a grid with fixed_point_pos takes integers as inputs");
        }
    }
    Composite composite{.parts = {make(Identity{}, inputs, inputs.count), std::move(encoding)}, .includes_input = true};
    const int width = align_parts(composite);
    return make(std::move(composite), inputs, width);
}

/// Bounding every part keeps the sums of widths inside an int.
Encoding read_any(Section& section, Inputs inputs, int& parts_so_far) {
    Encoding encoding = read_by_otype(section, inputs, parts_so_far);
    if (section.flag("include_input")) encoding = after_raw_inputs(section, std::move(encoding), inputs);
    check_width(section, encoding);
    return encoding;
}

}  // namespace

Encoding read_encoding(Section& section, int n_inputs, int alignment) {
    int parts_so_far = 0;
    Encoding encoding = read_any(section, {0, n_inputs}, parts_so_far);
    if (const int points = code_points(encoding); points > limits::kCodePoints) {
        section.refuse(
            fmt::format("would take too long to compile: its parts come to {} points of code, and the limit is {}; "
                        "use fewer parts, or in grids more levels of fewer features",
                        points, limits::kCodePoints));
    }
    if (const std::size_t grids = grids_of(encoding).size(); grids > limits::kGrids) {
        section.refuse(
            fmt::format("would take too long to compile: it has {} grids, and the limit is {}", grids, limits::kGrids));
    }
    if (alignment > 1) align(encoding, alignment);
    check_width(section, encoding);
    return encoding;
}

}  // namespace kiln::detail
