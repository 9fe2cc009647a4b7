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

constexpr Named<TcnnKernels> kTcnnKernels[] = {
    {"None", TcnnKernels::none}, {"Precompiled", TcnnKernels::precompiled}, {"JIT", TcnnKernels::jit}};

constexpr Named<GridIndexing> kGridIndexings[] = {{"Standard", GridIndexing::standard},
                                                  {"Legacy", GridIndexing::legacy}};

/// What the parts of one encoding share while they are read.
struct Whole {
    Spec& spec;
    int n_parts = 0;
};

/// A run of the model's inputs.
struct Inputs {
    int first = 0;
    int count = 0;
};

Encoding read_any(Section& section, Inputs inputs, Conventions conventions, Whole& whole);

void check_width(const Section& section, const Encoding& encoding) {
    if (encoding.width > limits::kWidth) {
        section.refuse(fmt::format("gives {} features, and the limit is {}", encoding.width, limits::kWidth));
    }
}

Encoding make(decltype(Encoding::kind) kind, Inputs inputs, int width) {
    return {std::move(kind), inputs.first, inputs.count, width, 0};
}

Encoding read_grid_encoding(Section& section, Inputs inputs, std::string_view default_type, Conventions conventions) {
    const Grid grid = read_grid(section, inputs.count, default_type, conventions);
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

Encoding read_one_blob(Section& section, Inputs inputs, int default_bins, Conventions conventions) {
    const int bins = section.integer("n_bins", default_bins, {1, limits::kBins});
    if (!std::has_single_bit(static_cast<unsigned>(bins))) section.reject("n_bins", "a power of two");
    return make(OneBlob{bins, conventions.kernels == TcnnKernels::precompiled}, inputs, bins * inputs.count);
}

Encoding read_spherical_harmonics(Section& section, Inputs inputs, Conventions conventions) {
    if (inputs.count != 3) section.refuse(fmt::format("SphericalHarmonics takes 3 inputs, not {}", inputs.count));
    const int degree = section.integer("degree", 4, {1, 8});
    return make(SphericalHarmonics{degree, conventions.kernels == TcnnKernels::jit}, inputs, degree * degree);
}

Encoding read_nrc(Section& section, Inputs inputs, Conventions conventions) {
    if (inputs.count < 8) section.refuse(fmt::format("NRC takes at least 8 inputs, not {}", inputs.count));
    Composite composite;
    composite.parts.push_back(read_triangle_wave(section, {inputs.first, 3}));
    composite.parts.push_back(read_one_blob(section, {inputs.first + 3, 5}, 4, conventions));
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

template <class Kind, class Change>
void change_each(Encoding& encoding, const Change& change) {
    if (auto* kind = std::get_if<Kind>(&encoding.kind)) change(*kind);
    if (auto* composite = std::get_if<Composite>(&encoding.kind)) {
        for (Encoding& part : composite->parts) change_each<Kind>(part, change);
    }
}

/// A product of several small grids is 0 in fp16, and so is its gradient. With the later ones near 1, it starts as one
/// grid does.
void center_later_factors(std::vector<Encoding>& factors) {
    bool is_later = false;
    for (Encoding& factor : factors) {
        if (is_later) change_each<Grid>(factor, [](Grid& grid) { grid.initial_center = 1; });
        is_later = is_later || !grids_of(factor).empty();
    }
}

/// In front of a network, the first part decides how tiny-cuda-nn lays out the features of all. Its OneBlob has a
/// kernel for each layout, and only the one that writes row by row wraps.
bool is_written_by_columns(const Encoding& encoding) {
    if (const auto* composite = std::get_if<Composite>(&encoding.kind))
        return is_written_by_columns(composite->parts.front());
    return std::holds_alternative<Grid>(encoding.kind) || std::holds_alternative<SphericalHarmonics>(encoding.kind);
}

Encoding read_composite(Section& section, Inputs inputs, Conventions conventions, Whole& whole) {
    Composite composite;
    composite.reduction = section.choice("reduction", "Concatenation", kReductions);
    std::vector<Section> parts = section.objects("nested", limits::kCompositeParts);
    const std::vector<Inputs> shares = share_inputs(section, parts, inputs.count);
    for (std::size_t i = 0; i < parts.size(); ++i) {
        if (shares[i].count == 0) continue;
        if (++whole.n_parts > limits::kCompositeParts) {
            parts[i].refuse(fmt::format("an encoding may have at most {} parts in all", limits::kCompositeParts));
        }
        composite.parts.push_back(
            read_any(parts[i], {inputs.first + shares[i].first, shares[i].count}, conventions, whole));
        parts[i].record("dims_to_encode_begin", shares[i].first);
        parts[i].record("n_dims_to_encode", shares[i].count);
        section.close_element("nested", parts[i]);
    }
    if (composite.parts.empty()) section.reject("nested", "at least one part that has inputs");

    if (composite.reduction == Reduction::product) center_later_factors(composite.parts);
    const int width = align_parts(composite);
    for (const Encoding& part : composite.parts) {
        if (composite.reduction != Reduction::concatenation && part.width != width) {
            section.refuse(
                fmt::format("the parts of a Sum or Product must be equally wide, not {} and {}", width, part.width));
        }
    }
    return make(std::move(composite), inputs, width);
}

Encoding read_by_otype(Section& section, Inputs inputs, Conventions conventions, Whole& whole) {
    switch (section.choice("otype", "OneBlob", kOtypes)) {
        case Otype::hash_grid: return read_grid_encoding(section, inputs, "Hash", conventions);
        case Otype::dense_grid: return read_grid_encoding(section, inputs, "Dense", conventions);
        case Otype::tiled_grid: return read_grid_encoding(section, inputs, "Tiled", conventions);
        case Otype::identity:
            return make(Identity{section.real("scale", 1), section.real("offset", 0)}, inputs, inputs.count);
        case Otype::frequency: return read_frequency(section, inputs);
        case Otype::triangle_wave: return read_triangle_wave(section, inputs);
        case Otype::one_blob: return read_one_blob(section, inputs, 16, conventions);
        case Otype::spherical_harmonics: return read_spherical_harmonics(section, inputs, conventions);
        case Otype::composite: return read_composite(section, inputs, conventions, whole);
        case Otype::nrc: return read_nrc(section, inputs, conventions);
        case Otype::empty: break;
    }
    return make(Empty{conventions.kernels == TcnnKernels::jit}, inputs, 0);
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
Encoding read_any(Section& section, Inputs inputs, Conventions conventions, Whole& whole) {
    if (section.has("tcnn_kernels")) {
        conventions.kernels = section.choice("tcnn_kernels", "None", kTcnnKernels);
        whole.spec.states_tcnn_kernels = true;
    }
    if (section.has("indexing")) conventions.indexing = section.choice("indexing", "Standard", kGridIndexings);
    if (conventions.kernels.value_or(TcnnKernels::none) != TcnnKernels::none ||
        conventions.indexing == GridIndexing::legacy)
        whole.spec.has_tcnn_quirks = true;
    Encoding encoding = read_by_otype(section, inputs, conventions, whole);
    if (section.flag("include_input")) encoding = after_raw_inputs(section, std::move(encoding), inputs);
    check_width(section, encoding);
    return encoding;
}

}  // namespace

Encoding read_encoding(Section& section, int alignment, Spec& spec) {
    Whole whole{spec};
    Encoding encoding = read_any(section, {0, spec.n_inputs}, {}, whole);
    if (spec.parts != Parts::encoding && is_written_by_columns(encoding))
        change_each<OneBlob>(encoding, [](OneBlob& blob) { blob.warp_wrapped = false; });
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
