// What a config computes, spelled out for programs that export it.
#include <kiln/config.hpp>

#include "base/report_text.hpp"
#include "config/spec.hpp"
#include "ops/padding.hpp"

namespace kiln {
namespace detail {
namespace {

using Description = nlohmann::ordered_json;

/// `names` follows the order of the enumeration.
template <class Enum>
std::string_view spelled(Enum value, std::initializer_list<std::string_view> names) {
    return std::data(names)[static_cast<int>(value)];
}

Description describe(const Slice& slice) {
    return {slice.node, slice.first, slice.count};
}

Description describe(const Slices& slices) {
    Description all = Description::array();
    for (const Slice& slice : slices) all.push_back(describe(slice));
    return all;
}

Description describe(const Formula& formula) {
    Description steps = Description::array();
    for (const FormulaStep& step : formula.steps) {
        steps.push_back({{"op", name_of(step.op)},
                         {"operands", describe(step.operands)},
                         {"width", step.width},
                         {"constant", step.constant},
                         {"first_input", step.first_input}});
    }
    return {{"kind", "Formula"}, {"steps", steps}, {"result", describe(formula.result)}};
}

Description describe(const Activation& activation) {
    if (activation.formula) return describe(*activation.formula);
    return {{"kind", activation.traits().name}, {"parameter", activation.parameter}};
}

Description describe(const Grid& grid) {
    Description levels = Description::array();
    for (const GridLevel& level : grid.levels) {
        levels.push_back(
            {{"offset", grid.param_offset + level.first_entry * grid.n_features},
             {"scale", level.scale},
             {"resolution", level.resolution},
             {"size", level.size},
             {"indexing", spelled(level.indexing, {"strided", "hashed", "first_entry"})},
             {"strides",
              std::span(level.strides).first(level.indexing == LevelIndexing::strided ? grid.axes.size() - 1 : 0)}});
    }
    return {{"kind", grid.is_embedding ? "Embedding" : "Grid"},
            {"axes", grid.axes},
            {"interpolation", spelled(grid.interpolation, {"Nearest", "Linear", "Smoothstep", "Simplex"})},
            {"hash", spelled(grid.hash, {"CoherentPrime", "Prime", "ReversedPrime", "BaseConvert", "Rng"})},
            {"fixed_point_pos", grid.fixed_point_pos},
            {"first_weight", grid.first_weight},
            {"levels", levels}};
}

Description describe(const Identity& part) {
    return {{"kind", "Identity"}, {"scale", part.scale}, {"offset", part.offset}};
}
Description describe(const Frequency& part) {
    return {{"kind", "Frequency"}, {"n_frequencies", part.n_frequencies}};
}
Description describe(const TriangleWave& part) {
    return {{"kind", "TriangleWave"}, {"n_frequencies", part.n_frequencies}};
}
Description describe(const OneBlob& part) {
    return {{"kind", "OneBlob"}, {"n_bins", part.n_bins}, {"warp_wrapped", part.warp_wrapped}};
}
Description describe(const SphericalHarmonics& part) {
    return {{"kind", "SphericalHarmonics"}, {"degree", part.degree}};
}
Description describe(const RandomFourier& part) {
    return {{"kind", "RandomFourier"}, {"offset", part.param_offset}};
}
Description describe(const Empty& /*part*/) {
    return {{"kind", "Empty"}};
}
Description describe(const Activated& part) {
    return {{"kind", "Activation"}, {"activation", describe(part.activation)}};
}
Description describe(const FormulaNode& part) {
    return describe(*part.formula);
}

Description describe(const Encoding& encoding) {
    Description own;
    if (const Composite* composite = encoding.composite()) {
        own["kind"] = spelled(composite->reduction, {"Concatenation", "Sum", "Product"});
        for (const Encoding& part : composite->parts) own["parts"].push_back(describe(part));
        return own;
    }
    encoding.with_part([&](const auto& part) { own = describe(part); });
    own.update({{"first_input", encoding.first_input},
                {"n_inputs", encoding.n_inputs},
                {"padding", encoding.padding},
                {"pads_in_front", encoding.traits().pads_in_front},
                {"padding_value", encoding.traits().padding_value}});
    return own;
}

Description describe(const Layer& layer, const Encoding& features) {
    const Constants constants = constant_inputs(features, layer);
    Description padding = Description::array();
    for (std::size_t column = 0; column < constants.size(); ++column) {
        if (constants[column]) padding.push_back(column);
    }
    return {{"offset", layer.param_offset},
            {"bias_offset", layer.bias ? Description(layer.bias_offset) : Description()},
            {"outputs", layer.outputs},
            {"padding_columns", padding},
            {"takes_features", layer.is_first() || layer.skip_inputs != 0},
            {"activation", describe(layer.activation)}};
}

Description describe(const Spec& spec, std::size_t node) {
    Description own = {{"name", spec.nodes[node].name}, {"width", spec.nodes[node].width}};
    if (spec.nodes[node].is_input()) return own;
    const Features features = spec.features_of(node);
    own.update({{"inputs", describe(features.inputs)},
                {"is_frozen", spec.is_frozen(node)},
                {"encoding", describe(features.encoding)},
                {"layers", Description::array()}});
    for (const Layer& layer : spec.layers_of(node)) own["layers"].push_back(describe(layer, features.encoding));
    return own;
}

}  // namespace
}  // namespace detail

std::string Config::operations() const {
    const detail::Spec& spec = *state_;
    detail::Description all = {{"outputs", detail::describe(spec.outputs)},
                               {"has_instances", spec.has_instances()},
                               {"input_ranges", detail::Description::array()}};
    for (std::size_t node = 0; node < spec.nodes.size(); ++node) all["nodes"].push_back(detail::describe(spec, node));
    for (const detail::InputRange& range : spec.input_ranges) all["input_ranges"].push_back({range.low, range.scale()});
    return detail::report_text(all);
}

}  // namespace kiln
