#include "stages/encoding_source.hpp"

#include "ops/padding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <vector>

namespace kiln::detail {
namespace {

constexpr std::string_view kReductions[] = {"Concatenation", "Sum", "Product"};

std::string ranges_source(const Subgraph& subgraph) {
    if (subgraph.input_ranges.empty()) return "using ModelRanges = UnitRanges;\n\n";
    std::string ranges;
    for (const InputRange& range : subgraph.input_ranges)
        ranges += fmt::format("    {{{}, {}}},\n", float_literal(range.low), float_literal(range.scale()));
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
    explicit EncodingWriter(const PlanLayout& layout)
        : layout_(layout),
          source_{{"encodings/composite.cuh", "encodings/ranges.cuh"}, ranges_source(layout.subgraph)} {}

    EncodingSource write() && {
        const std::string type = padded_type(layout_.subgraph.encoding);
        source_.text += fmt::format("using Encoding = {};\n", type);
        return std::move(source_);
    }

private:
    std::string padded_type(const Encoding& encoding) {
        if (const Composite* composite = encoding.composite()) return composite_type(*composite, encoding.width);
        std::string type = part_type(encoding);
        if (encoding.padding == 0) return type;
        std::string padding = fmt::format("Padding<{}, {}>", encoding.padding, encoding.traits().padding_value);
        if (encoding.padding == encoding.width) return padding;
        const bool in_front = first_padding_column(encoding) == 0;
        return fmt::format("Concatenation<{}, {}>", in_front ? padding : type, in_front ? type : padding);
    }

    std::string part_type(const Encoding& leaf) {
        DevicePlace place{leaf.first_input, leaf.n_inputs};
        if (std::holds_alternative<Grid>(leaf.kind)) {
            place.table = grids_++;
            place.first_copy = layout_.subgraph.table_offsets[place.table];
            place.first_gathered = layout_.first_gathered[place.table];
            place.choices = layout_.grid_choices[place.table];
        }
        DeviceType type;
        leaf.with_part([&](const auto& part) { type = part.device_type(place); });
        source_.includes.emplace(type.header);
        source_.text += type.declarations;
        return type.name;
    }

    std::string composite_type(const Composite& composite, int width) {
        std::vector<std::string> parts;
        parts.reserve(composite.parts.size());
        for (const Encoding& part : composite.parts) parts.push_back(padded_type(part));
        // Reducing no columns would declare an array of no elements.
        const Reduction reduction = width == 0 ? Reduction::concatenation : composite.reduction;
        return fmt::format("{}<\n    {}>", kReductions[static_cast<int>(reduction)], fmt::join(parts, ",\n    "));
    }

    const PlanLayout& layout_;
    EncodingSource source_;
    std::size_t grids_ = 0;
};

}  // namespace

EncodingSource encoding_source(const PlanLayout& layout) {
    return EncodingWriter(layout).write();
}

}  // namespace kiln::detail
