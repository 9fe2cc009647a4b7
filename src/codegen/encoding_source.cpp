#include "codegen/encoding_source.hpp"

#include "config/padding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <vector>

namespace kiln::detail {
namespace {

constexpr std::string_view kInterpolations[] = {"nearest", "linear", "smoothstep"};
constexpr std::string_view kHashes[] = {"coherent_prime", "prime", "reversed_prime", "base_convert", "rng"};
constexpr std::string_view kIndexings[] = {"strided", "hashed", "first_entry"};
constexpr std::string_view kReductions[] = {"Concatenation", "Sum", "Product"};

/// Nine digits identify a float.
std::string literal(float value) {
    return fmt::format("{:.8e}F", value);
}

std::string ranges_source(const Spec& spec) {
    if (spec.input_ranges.empty()) return "using ModelRanges = UnitRanges;\n\n";
    std::string ranges;
    for (const InputRange& range : spec.input_ranges)
        ranges += fmt::format("    {{{}, {}}},\n", literal(range.low), literal(range.scale()));
    return fmt::format(R"(static __device__ const InputRange kRanges[] = {{
{}}};

struct RangeTable {{
    static KILN_DEVICE InputRange range(int input) {{ return kRanges[input]; }}
}};
using ModelRanges = InputRanges<RangeTable>;

)",
                       ranges);
}

class EncodingWriter {
public:
    EncodingWriter(const Spec& spec, const Plan& plan)
        : plan_(plan), table_offsets_(table_offsets(spec)), declarations_(ranges_source(spec)) {}

    std::string source(const Encoding& encoding) && {
        const std::string type = padded_type(encoding);
        return fmt::format("{}using Encoding = {};\n", declarations_, type);
    }

private:
    std::string padded_type(const Encoding& encoding) {
        std::string type = std::visit([&](const auto& kind) { return type_of(encoding, kind); }, encoding.kind);
        if (encoding.padding == 0) return type;
        std::string padding = fmt::format("Padding<{}, {}>", encoding.padding, padding_value(encoding));
        if (encoding.padding == encoding.width) return padding;
        const bool in_front = first_padding_column(encoding) == 0;
        return fmt::format("Concatenation<{}, {}>", in_front ? padding : type, in_front ? type : padding);
    }

    static std::string each_input(const Encoding& encoding, std::string_view features, const auto& argument) {
        return fmt::format("EachInput<{}, {}, {}<{}>, ModelRanges>", encoding.first_input, encoding.n_inputs, features,
                           argument);
    }

    static std::string type_of(const Encoding& /*encoding*/, const Empty& /*empty*/) { return "Padding<0, 1>"; }

    static std::string type_of(const Encoding& encoding, const Frequency& frequency) {
        return each_input(encoding, "Frequency", frequency.n_frequencies);
    }

    static std::string type_of(const Encoding& encoding, const TriangleWave& wave) {
        return each_input(encoding, "TriangleWave", wave.n_frequencies);
    }

    static std::string type_of(const Encoding& encoding, const OneBlob& blob) {
        return each_input(encoding, blob.warp_wrapped ? "WarpWrappedOneBlob" : "OneBlob", blob.n_bins);
    }

    static std::string type_of(const Encoding& encoding, const SphericalHarmonics& harmonics) {
        return fmt::format("SphericalHarmonics<{}, {}, ModelRanges>", encoding.first_input, harmonics.degree);
    }

    std::string type_of(const Encoding& encoding, const Identity& identity) {
        const std::string name = fmt::format("Affine{}", identities_++);
        declarations_ += fmt::format("struct {} {{\n    static constexpr float kScale = {}, kOffset = {};\n}};\n\n",
                                     name, literal(identity.scale), literal(identity.offset));
        return each_input(encoding, "Identity", name);
    }

    std::string type_of(const Encoding& encoding, const Grid& grid) {
        const std::size_t number = grids_++;
        std::string levels;
        for (const GridLevel& level : grid.levels) {
            levels += fmt::format("    {{{}, {{{}U}}, {}U, {}, LevelIndexing::{}}},\n", literal(level.scale),
                                  fmt::join(level.strides, "U, "), level.size, level.first_entry,
                                  kIndexings[static_cast<int>(level.indexing)]);
        }
        declarations_ += fmt::format(
            R"(static __constant__ const GridLevel kLevels{number}[] = {{
{levels}}};

struct Table{number} {{
    using Ranges = ModelRanges;
    static constexpr GridShape kShape = {{
        .first_input = {first_input}, .dims = {dims}, .levels = {count}, .features = {features},
        .interpolation = Interpolation::{interpolation}, .hash = GridHash::{hash},
        .fixed_point = {fixed_point}, .stochastic = {stochastic}, .first_param = {first_param},
        .first_copy = {first_copy}, .first_gathered = {first_gathered}}};
    static KILN_DEVICE GridLevel level(int index) {{ return kLevels{number}[index]; }}
}};

)",
            fmt::arg("number", number), fmt::arg("levels", levels), fmt::arg("first_input", encoding.first_input),
            fmt::arg("dims", encoding.n_inputs), fmt::arg("count", grid.levels.size()),
            fmt::arg("features", grid.n_features),
            fmt::arg("interpolation", kInterpolations[static_cast<int>(grid.interpolation)]),
            fmt::arg("hash", kHashes[static_cast<int>(grid.hash)]), fmt::arg("fixed_point", grid.fixed_point_pos),
            fmt::arg("stochastic", grid.stochastic_interpolation), fmt::arg("first_param", grid.param_offset),
            fmt::arg("first_copy", table_offsets_[number]), fmt::arg("first_gathered", plan_.first_gathered[number]));
        return fmt::format("Grid<Table{}>", number);
    }

    std::string type_of(const Encoding& encoding, const Composite& composite) {
        std::vector<std::string> parts;
        parts.reserve(composite.parts.size());
        for (const Encoding& part : composite.parts) parts.push_back(padded_type(part));
        // Reducing no columns would declare an array of no elements.
        const Reduction reduction = encoding.width == 0 ? Reduction::concatenation : composite.reduction;
        return fmt::format("{}<\n    {}>", kReductions[static_cast<int>(reduction)], fmt::join(parts, ",\n    "));
    }

    const Plan& plan_;
    std::vector<std::int64_t> table_offsets_;
    std::string declarations_;
    std::size_t grids_ = 0;
    int identities_ = 0;
};

}  // namespace

std::string encoding_source(const Spec& spec, const Plan& plan) {
    return EncodingWriter(spec, plan).source(spec.encoding);
}

}  // namespace kiln::detail
