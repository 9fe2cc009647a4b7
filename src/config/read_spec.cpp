#include "config/read_spec.hpp"

#include "base/fail.hpp"
#include "config/limits.hpp"
#include "config/padding.hpp"
#include "config/read_encoding.hpp"
#include "config/read_network.hpp"
#include "config/read_training.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln::detail {
namespace {

constexpr Named<Precision> kPrecisions[] = {
    {"fp16", Precision::fp16}, {"fp32", Precision::fp32}, {"bf16", Precision::bf16}};

constexpr Named<Accumulate> kAccumulators[] = {
    {"auto", Accumulate::automatic}, {"fp32", Accumulate::fp32}, {"fp16", Accumulate::fp16}};

void check_option(std::string_view name, int value, int min) {
    if (value < min || value > limits::kWidth) {
        fail(ErrorKind::argument, "{}: expected an integer from 1 to {}, got {}", name, limits::kWidth, value);
    }
}

/// The caller's number wins over the config's.
int read_dims(Section& top, std::string_view key, int from_caller) {
    check_option(key, from_caller, 0);
    top.allow(key);
    const int dims = from_caller != 0 ? from_caller : top.optional_integer(key, {1, limits::kWidth}).value_or(0);
    if (dims == 0) top.refuse(fmt::format("{} is not known; pass it with the config, or add it at the top level", key));
    top.record(key, dims);
    return dims;
}

/// Whoever picks a section by name knows that the file holds others, and needs no warning of them.
void allow_other_models(Section& top) {
    for (const std::string_view key : top.object_keys()) {
        if (key.find("encoding") != std::string_view::npos || key.find("network") != std::string_view::npos) {
            top.allow(key);
        }
    }
}

[[noreturn]] void refuse_absent_section(const Section& top, const std::string& name) {
    constexpr std::size_t kMostListed = 20;
    std::vector<std::string> names;
    for (const std::string_view key : top.object_keys()) {
        if (names.size() < kMostListed) names.push_back(in_quotes(key));
    }
    top.refuse(fmt::format("there is no section {} among [{}]", in_quotes(name), fmt::join(names, ", ")));
}

/// The section that the caller picked, which must be there, or else the usual one.
Section picked_or_usual(Section& top, const std::string& picked, std::string_view usual,
                        std::string_view default_description) {
    if (!picked.empty()) {
        if (!top.has(picked)) refuse_absent_section(top, picked);
        return top.object(picked);
    }
    if (!top.has(usual)) top.warn(usual, fmt::format("missing, so it is the default: {}", default_description));
    return top.object(usual);
}

Encoding read_model_encoding(Section& top, Spec& spec, const ConfigOptions& options) {
    if (options.parts == Parts::network) {
        Encoding identity{.kind = Identity{}, .n_inputs = spec.n_inputs, .width = spec.n_inputs};
        align(identity, kNetworkAlignment);
        return identity;
    }
    const bool alone = options.parts == Parts::encoding;
    Section section = picked_or_usual(top, options.encoding_section, "encoding", "OneBlob with 16 bins");
    Encoding encoding = read_encoding(section, alone ? options.alignment : kNetworkAlignment, spec);
    if (!alone && encoding.width == 0) section.refuse("gives no features, so the network would have no input");
    top.close_object("encoding", section);
    return encoding;
}

std::vector<InputRange> read_input_ranges(Section& top, const Spec& spec) {
    constexpr std::string_view kKey = "input_range";
    std::vector<InputRange> ranges;
    if (!top.has(kKey)) return ranges;
    for (const auto& [low, high] : top.intervals(kKey, spec.n_inputs)) ranges.push_back({low, high});
    for (const Encoding* grid : grids_of(spec.encoding)) {
        const auto its_ranges = std::span(ranges).subspan(grid->first_input, grid->n_inputs);
        if (std::get<Grid>(grid->kind).fixed_point_pos && !std::ranges::all_of(its_ranges, &InputRange::is_unit)) {
            top.reject(kKey, "[0, 1] for the inputs of a grid with fixed_point_pos, which are integers");
        }
    }
    if (std::ranges::all_of(ranges, &InputRange::is_unit)) ranges.clear();
    return ranges;
}

void lay_out_grids(Encoding& encoding, std::int64_t& n_params) {
    if (auto* grid = std::get_if<Grid>(&encoding.kind)) {
        grid->param_offset = n_params;
        n_params += grid->n_params;
    } else if (auto* composite = std::get_if<Composite>(&encoding.kind)) {
        for (Encoding& part : composite->parts) lay_out_grids(part, n_params);
    }
}

void lay_out_params(Spec& spec) {
    for (Layer& layer : spec.layers) {
        layer.param_offset = spec.n_params;
        spec.n_params += std::int64_t{layer.stored_outputs} * layer.inputs;
    }
    for (Layer& layer : spec.layers) {
        if (!layer.bias) continue;
        layer.bias_offset = spec.n_params;
        spec.n_params += layer.stored_outputs;
    }
    lay_out_grids(spec.encoding, spec.n_params);
}

}  // namespace

Spec read_spec(const Document& document, const ConfigOptions& options) {
    check_option("alignment", options.alignment, 1);
    Section top(document);
    for (const char* key : {"$schema", "parent", "n_output_dims", "encoding", "network"}) top.allow(key);
    if (!options.encoding_section.empty() || !options.network_section.empty()) allow_other_models(top);

    Spec spec;
    spec.parts = options.parts;
    spec.alignment = options.alignment;
    const bool has_network = options.parts != Parts::encoding;
    spec.n_inputs = read_dims(top, "n_input_dims", options.n_input_dims);
    if (has_network) spec.n_outputs = read_dims(top, "n_output_dims", options.n_output_dims);
    spec.precision = top.choice("precision", "fp16", kPrecisions);
    spec.accumulate = top.choice("accumulate", "auto", kAccumulators);
    if (spec.precision != Precision::fp16 && spec.accumulate == Accumulate::fp16) {
        top.reject("accumulate", fmt::format("auto or fp32, as the precision is {}",
                                             spec.precision == Precision::fp32 ? "fp32" : "bf16"));
    }
    spec.deterministic = top.flag("deterministic");

    spec.encoding = read_model_encoding(top, spec, options);
    spec.input_ranges = read_input_ranges(top, spec);
    if (has_network) {
        Section network =
            picked_or_usual(top, options.network_section, "network", "5 hidden layers of 128 neurons, with ReLU");
        read_network(network, spec);
        top.close_object("network", network);
    } else {
        spec.n_outputs = spec.encoding.width;
    }
    lay_out_params(spec);
    if (spec.n_params > limits::kParams) {
        top.refuse(fmt::format("the model would have {} parameters, and the limit is {}; shrink its grids or layers",
                               spec.n_params, limits::kParams));
    }
    read_training(top, spec);
    spec.resolved_json = top.close();
    return spec;
}

}  // namespace kiln::detail
