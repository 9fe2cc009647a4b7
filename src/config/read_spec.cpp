#include "config/read_spec.hpp"

#include "base/fail.hpp"
#include "config/outputs.hpp"
#include "config/read_graph.hpp"
#include "config/read_nerf.hpp"
#include "config/read_sections.hpp"
#include "config/read_training.hpp"
#include "ops/limits.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

constexpr Named<Precision> kPrecisions[] = {
    {"fp16", Precision::fp16}, {"fp32", Precision::fp32}, {"bf16", Precision::bf16}};

constexpr Named<Accumulate> kAccumulators[] = {
    {"auto", Accumulate::automatic}, {"fp32", Accumulate::fp32}, {"fp16", Accumulate::fp16}};

void read_arithmetic(Section& top, Spec& spec) {
    spec.precision = top.choice("precision", "fp16", kPrecisions);
    spec.accumulate = top.choice("accumulate", "auto", kAccumulators);
    if (spec.precision != Precision::fp16 && spec.accumulate == Accumulate::fp16) {
        top.reject("accumulate", fmt::format("auto or fp32, as the precision is {}",
                                             spec.precision == Precision::fp32 ? "fp32" : "bf16"));
    }
    spec.deterministic = top.flag("deterministic");
}

void read_nodes(Section& top, const ConfigOptions& options, Spec& spec) {
    const bool has_sections = picks_sections(options) || top.holds("encoding") || top.holds("network");
    if (top.holds("nodes") || (top.holds("inputs") && top.holds("outputs") && !has_sections)) {
        if (picks_sections(options))
            top.refuse("is a graph, which has no sections to pick; ask for some of its outputs");
        read_graph(top, spec);
    } else if (is_nerf(top, options)) {
        read_nerf(top, spec);
    } else {
        return read_sections(top, options, spec);
    }
    spec.has_nodes_key = true;
}

void read_input_ranges(Section& top, Spec& spec) {
    constexpr std::string_view kKey = "input_range";
    if (!top.has(kKey)) return;
    for (const auto& [low, high] : top.intervals(kKey, spec.n_inputs)) spec.input_ranges.push_back({low, high});
    const std::vector<InputUse> uses = input_uses(spec);
    for (std::size_t column = 0; column < uses.size(); ++column) {
        if (uses[column].as_integer && !spec.input_ranges[column].is_unit())
            top.reject(kKey, "[0, 1] for the inputs of a grid with fixed_point_pos, which are integers");
        if (uses[column].n_indices != 0 && !spec.input_ranges[column].is_unit())
            top.reject(kKey, fmt::format("[0, 1] for input {}, which is an index", column));
    }
    if (std::ranges::all_of(spec.input_ranges, &InputRange::is_unit)) spec.input_ranges.clear();
}

/// A GPU takes an instance's rows in no fixed order.
void check_instances(Section& top, const Spec& spec) {
    if (!spec.has_instances()) return;
    if (spec.deterministic) top.reject("deterministic", "false, as the model has n_instances");
    for_each_part_in<Grid>(spec, [&](const Grid& grid) {
        if (grid.stochastic_interpolation)
            top.refuse_key("n_instances", "cannot go with a grid's stochastic_interpolation");
    });
}

void pick_outputs(const std::vector<std::string>& names, Spec& spec) {
    if (names.empty()) return;
    Slices picked;
    for (const std::string& name : names) {
        const Slice output = spec.outputs[position_of(name, spec, spec.outputs, "output")];
        if (std::ranges::count(picked, output) != 0)
            fail(ErrorKind::argument, "the output {} is asked for twice", name);
        picked.push_back(output);
    }
    keep_outputs(spec, picked);
    spec.picked_outputs = names;
}

/// A graph knows its own widths.
void check_dims(Section& top, std::string_view key, int from_caller, int columns) {
    if (const int stated = stated_dims(top, key, from_caller); stated != 0 && stated != columns)
        top.refuse(fmt::format("{} is {}{}, but the graph has {}", key, from_caller != 0 ? "asked to be " : "", stated,
                               columns));
}

}  // namespace

Spec read_spec(const Document& document, const ConfigOptions& options) {
    Section top(document);
    for (const char* key : {"$schema", "parent"}) top.allow(key);
    Spec spec;
    read_nodes(top, options, spec);
    read_arithmetic(top, spec);
    read_input_ranges(top, spec);
    check_instances(top, spec);
    spec.lay_out_params();
    if (spec.n_params > limits::kParams) {
        top.refuse(fmt::format("the model would have {} parameters, and the limit is {}; shrink its grids or layers",
                               spec.n_params, limits::kParams));
    }
    read_training(top, spec);
    if (spec.has_nodes_key) {
        check_dims(top, "n_input_dims", options.n_input_dims, spec.n_inputs - (spec.has_instances() ? 1 : 0));
        check_dims(top, "n_output_dims", 0, spec.n_outputs);
    }
    pick_outputs(options.outputs, spec);
    if (spec.has_nodes_key && options.n_output_dims != 0)
        check_dims(top, "n_output_dims", options.n_output_dims, spec.n_outputs);
    spec.resolved_json = top.close();
    return spec;
}

}  // namespace kiln::detail
