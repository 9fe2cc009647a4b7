#include "ops/read_encoding.hpp"

#include "ops/limits.hpp"
#include "ops/padding.hpp"
#include "ops/tables.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::detail {
namespace {

constexpr Named<Reduction> kReductions[] = {
    {"Concatenation", Reduction::concatenation}, {"Sum", Reduction::sum}, {"Product", Reduction::product}};

constexpr Named<TcnnKernels> kTcnnKernels[] = {
    {"None", TcnnKernels::none}, {"Precompiled", TcnnKernels::precompiled}, {"JIT", TcnnKernels::jit}};

constexpr Named<GridIndexing> kGridIndexings[] = {{"Standard", GridIndexing::standard},
                                                  {"Legacy", GridIndexing::legacy}};

/// What the parts of one encoding share while they are read.
struct Whole {
    StatedConventions& stated;
    int n_parts = 0;
};

/// A run of a composite's inputs.
struct Inputs {
    int first = 0;
    int count = 0;
};

using PartKeys = std::vector<std::unique_ptr<Keys>>;

Encoding read_any(Keys& keys, Reading reading, Whole& whole);

Reading of_inputs(Reading reading, Inputs inputs) {
    reading.first_input += inputs.first;
    reading.n_inputs = inputs.count;
    reading.finest_resolution.reset();
    return reading;
}

template <class Part>
Encoding read_part(Keys& keys, const Reading& reading, Whole& /*whole*/) {
    return Encoding::of(Part::read(keys, reading), reading.first_input, reading.n_inputs);
}

Encoding joined(Composite composite, const Reading& reading) {
    const int width = align_parts(composite);
    return {std::move(composite), reading.first_input, reading.n_inputs, width};
}

Encoding read_nrc(Keys& keys, const Reading& reading, Whole& /*whole*/) {
    if (reading.n_inputs < 8) keys.refuse(fmt::format("NRC takes at least 8 inputs, not {}", reading.n_inputs));
    Composite composite;
    composite.parts.push_back(Encoding::of(TriangleWave::read(keys, reading), reading.first_input, 3));
    composite.parts.push_back(Encoding::of(OneBlob::read(keys, reading, 4), reading.first_input + 3, 5));
    if (const int rest = reading.n_inputs - 8; rest > 0)
        composite.parts.push_back(Encoding::of(Identity{}, reading.first_input + 8, rest));
    return joined(std::move(composite), reading);
}

/// The inputs of each part, counted from the composite's first.
std::vector<Inputs> share_inputs(const Keys& composite, const PartKeys& parts, int n_inputs) {
    constexpr std::string_view kCountKey = "n_dims_to_encode";
    constexpr std::string_view kBeginKey = "dims_to_encode_begin";
    const bool placed = std::ranges::any_of(parts, [&](const auto& part) { return part->has(kBeginKey); });

    std::vector<std::optional<int>> counts;
    int claimed = 0;
    bool rest_taken = false;
    for (const std::unique_ptr<Keys>& part : parts) {
        counts.push_back(part->optional_integer(kCountKey, {0, limits::kWidth}));
        claimed += counts.back().value_or(0);
        if (counts.back()) continue;
        if (placed) part->reject(kCountKey, "a count in every part once one has dims_to_encode_begin");
        if (rest_taken) part->reject(kCountKey, "a count, as only one part may take the remaining inputs");
        rest_taken = true;
    }
    if (!placed && claimed > n_inputs) {
        composite.refuse(
            fmt::format("the parts' {} add up to {}, but there are {} inputs", kCountKey, claimed, n_inputs));
    }

    std::vector<Inputs> shares;
    int cursor = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        const Inputs share{parts[i]->optional_integer(kBeginKey, {0, limits::kWidth}).value_or(cursor),
                           counts[i].value_or(n_inputs - claimed)};
        cursor = share.first + share.count;
        if (share.count > 0 && cursor > n_inputs) {
            parts[i]->refuse(
                fmt::format("reads inputs {} to {}, but the last input is {}", share.first, cursor - 1, n_inputs - 1));
        }
        shares.push_back(share);
    }
    return shares;
}

/// A product of several small grids is 0 in fp16, and so is its gradient. With the later ones near 1, it starts as one
/// grid does.
void center_later_factors(std::vector<Encoding>& factors) {
    bool is_later = false;
    for (Encoding& factor : factors) {
        if (is_later)
            for_each_part<Grid>(factor, [](Grid& grid) {
                if (grid.initial_center == 0) grid.initial_center = 1;
            });
        is_later = is_later || !grids_of(factor).empty();
    }
}

/// In front of a network, the first part decides how tiny-cuda-nn lays out the features of all. Its OneBlob has a
/// kernel for each layout, and only the one that writes row by row wraps.
bool is_written_by_columns(const Encoding& encoding) {
    const Composite* composite = encoding.composite();
    return composite != nullptr ? is_written_by_columns(composite->parts.front())
                                : encoding.traits().is_written_by_columns;
}

Encoding read_composite(Keys& keys, const Reading& reading, Whole& whole) {
    Composite composite;
    composite.reduction = keys.choice("reduction", "Concatenation", kReductions);
    const PartKeys parts = keys.parts("nested", limits::kCompositeParts);
    const std::vector<Inputs> shares = share_inputs(keys, parts, reading.n_inputs);
    for (std::size_t i = 0; i < parts.size(); ++i) {
        Keys& part = *parts[i];
        if (shares[i].count == 0) continue;
        if (++whole.n_parts > limits::kCompositeParts) {
            part.refuse(fmt::format("an encoding may have at most {} parts in all", limits::kCompositeParts));
        }
        composite.parts.push_back(read_any(part, of_inputs(reading, shares[i]), whole));
        part.record("dims_to_encode_begin", shares[i].first);
        part.record("n_dims_to_encode", shares[i].count);
        keys.close_part("nested", part);
    }
    if (composite.parts.empty()) keys.reject("nested", "at least one part that has inputs");

    if (composite.reduction == Reduction::product) center_later_factors(composite.parts);
    const bool reduces = composite.reduction != Reduction::concatenation;
    Encoding encoding = joined(std::move(composite), reading);
    for (const Encoding& part : encoding.composite()->parts) {
        if (reduces && part.width != encoding.width) {
            keys.refuse(fmt::format("the parts of a Sum or Product must be equally wide, not {} and {}", encoding.width,
                                    part.width));
        }
    }
    return encoding;
}

template <Encoding (*Read)(Keys&, const Reading&)>
Encoding read_table(Keys& keys, const Reading& reading, Whole& /*whole*/) {
    return Read(keys, reading);
}

Encoding read_joined_planes(Keys& keys, const Reading& reading, Whole& /*whole*/) {
    return joined(read_planes(keys, reading, keys.choice("reduction", "Concatenation", kReductions)), reading);
}

using Reader = Named<Encoding (*)(Keys&, const Reading&, Whole&)>;

template <class... Kinds>
std::vector<Reader> readers_of(const std::variant<Kinds...>* /*any*/) {
    std::vector<Reader> list;
    const auto add = [&]<class Part>(const Part* /*part*/) {
        if constexpr (requires { Part::kOtypes; }) {
            for (const std::string_view otype : Part::kOtypes) list.push_back({otype, read_part<Part>});
        }
    };
    (add(static_cast<const Kinds*>(nullptr)), ...);
    list.insert(list.end(), {{"Embedding", read_table<read_embedding>},
                             {"Permutohedral", read_table<read_permutohedral>},
                             {"Planes", read_joined_planes},
                             {"Composite", read_composite},
                             {"NRC", read_nrc},
                             {"OneBlobFrequency", read_nrc}});
    return list;
}

const std::vector<Reader>& readers() {
    static const std::vector<Reader> list = readers_of(static_cast<const EncodingKind*>(nullptr));
    return list;
}

Encoding after_raw_inputs(const Keys& keys, Encoding encoding, const Reading& reading) {
    for_each_part<Grid>(encoding, [&](const Grid& grid) {
        if (grid.fixed_point_pos)
            keys.reject("include_input", "false, as a grid with fixed_point_pos takes integers as inputs");
    });
    const Encoding raw = Encoding::of(Identity{}, reading.first_input, reading.n_inputs);
    return joined({.parts = {raw, std::move(encoding)}, .includes_input = true}, reading);
}

/// Bounding every part keeps the sums of widths inside an int.
Encoding read_any(Keys& keys, Reading reading, Whole& whole) {
    if (keys.has("tcnn_kernels")) {
        reading.kernels = keys.choice("tcnn_kernels", "None", kTcnnKernels);
        whole.stated.kernels = true;
    }
    if (keys.has("indexing")) reading.indexing = keys.choice("indexing", "Standard", kGridIndexings);
    if (reading.kernels.value_or(TcnnKernels::none) != TcnnKernels::none || reading.indexing == GridIndexing::legacy)
        whole.stated.has_quirks = true;
    const Reader& reader = readers()[keys.choose("otype", "OneBlob", encoding_otypes())];
    reading.otype = reader.name;
    Encoding encoding = reader.value(keys, reading, whole);
    if (keys.flag("include_input")) encoding = after_raw_inputs(keys, std::move(encoding), reading);
    check_width(keys, encoding);
    return encoding;
}

}  // namespace

std::vector<std::string_view> encoding_otypes() {
    std::vector<std::string_view> names;
    for (const Reader& reader : readers()) names.push_back(reader.name);
    return names;
}

Encoding read_encoding(Keys& keys, const EncodingOptions& options, StatedConventions& stated) {
    Whole whole{stated};
    Encoding encoding =
        read_any(keys, {.n_inputs = options.n_inputs, .finest_resolution = options.finest_resolution}, whole);
    if (options.feeds_network && is_written_by_columns(encoding))
        for_each_part<OneBlob>(encoding, [](OneBlob& blob) { blob.warp_wrapped = false; });
    if (const int points = code_points(encoding); points > limits::kCodePoints) {
        keys.refuse(
            fmt::format("would take too long to compile: its parts come to {} points of code, and the limit is {}; "
                        "use fewer parts, or in grids more levels of fewer features",
                        points, limits::kCodePoints));
    }
    if (const std::size_t grids = grids_of(encoding).size(); grids > limits::kGrids) {
        keys.refuse(
            fmt::format("would take too long to compile: it has {} grids, and the limit is {}", grids, limits::kGrids));
    }
    if (options.alignment > 1) align(encoding, options.alignment);
    check_width(keys, encoding);
    return encoding;
}

void check_width(const Keys& keys, const Encoding& encoding) {
    if (encoding.width > limits::kWidth) {
        keys.refuse(fmt::format("gives {} features, and the limit is {}", encoding.width, limits::kWidth));
    }
}

}  // namespace kiln::detail
