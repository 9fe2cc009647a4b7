#include "stages/encoding_source.hpp"

#include "ops/padding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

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
        const Subgraph& subgraph = layout_.subgraph;
        const auto has_formula = [](const Layer& layer) { return layer.activation.formula != nullptr; };
        if (std::ranges::any_of(subgraph.layers, has_formula)) source_.includes.emplace("formula.cuh");
        return std::move(source_);
    }

private:
    std::string padded_type(const Encoding& encoding) {
        if (reduces_by_level(encoding)) return level_by_level(encoding);
        if (const Composite* composite = encoding.composite()) return composite_type(*composite, encoding.width);
        std::string type = part_type(encoding);
        if (encoding.padding == 0) return type;
        std::string padding = fmt::format("Padding<{}, {}>", encoding.padding, encoding.traits().padding_value);
        if (encoding.padding == encoding.width) return padding;
        const bool in_front = first_padding_column(encoding) == 0;
        return fmt::format("Concatenation<{}, {}>", in_front ? padding : type, in_front ? type : padding);
    }

    /// The grids share their padding, so that the kernels see that they are alike.
    std::string level_by_level(Encoding encoding) {
        auto& composite = std::get<Composite>(encoding.kind);
        const int padding = composite.parts.front().padding;
        for (Encoding& part : composite.parts) part.width -= std::exchange(part.padding, 0);
        const std::string type = composite_type(composite, encoding.width);
        return padding == 0 ? type : fmt::format("Concatenation<{}, Padding<{}, 0>>", type, padding);
    }

    std::string part_type(const Encoding& leaf) {
        DevicePlace place{leaf.first_input, leaf.n_inputs};
        const auto* grid = std::get_if<Grid>(&leaf.kind);
        if (grid != nullptr) {
            place.table = grids_++;
            place.first_copy = layout_.subgraph.copy_of(grid->param_offset);
            place.first_gathered = layout_.first_gathered[place.table];
            place.choices = layout_.grid_choices[place.table];
        }
        if (const auto* part = std::get_if<RandomFourier>(&leaf.kind))
            place.first_copy = layout_.subgraph.copy_of(part->param_offset);
        place.inputs = given_inputs_type(place);
        if (leaf.warp) {
            source_.includes.emplace("encodings/formula_part.cuh");
            place.inputs = FormulaNode::formula_inputs_type(*leaf.warp->formula, leaf.warp->first_input);
            place.ranges = "UnitRanges";
        }

        DeviceType type;
        leaf.with_part([&](const auto& part) { type = part.device_type(place); });
        source_.includes.emplace(type.header);
        source_.text += type.declarations;
        // Launches over levels must see a grid, so that takes the formula in.
        return leaf.warp && grid == nullptr ? fmt::format("Warped<{}, {}>", place.inputs, type.name) : type.name;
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
