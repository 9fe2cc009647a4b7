#include "config/read_sections.hpp"

#include "base/fail.hpp"
#include "config/read_graph.hpp"
#include "ops/limits.hpp"

#include <fmt/ranges.h>

namespace kiln::detail {
namespace {

void check_option(std::string_view name, int value, int min) {
    if (value < min || value > limits::kWidth) {
        fail(ErrorKind::argument, "{}: expected an integer from 1 to {}, got {}", name, limits::kWidth, value);
    }
}

int read_dims(Section& top, std::string_view key, int from_caller) {
    const int dims = stated_dims(top, key, from_caller);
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

Slice read_encoding_section(Section& top, const Slice& input, const ConfigOptions& options, Spec& spec) {
    const bool alone = options.parts == Parts::encoding;
    Section section = picked_or_usual(top, options.encoding_section, "encoding", "OneBlob with 16 bins");
    const Slice features = spec.whole(add_encoding(
        section, {"encoding", {input}}, {.alignment = alone ? options.alignment : 1, .feeds_network = !alone}, spec));
    if (!alone) {
        check_width(section, spec.mlp_features({features}).encoding);
        if (features.count == 0) section.refuse("gives no features, so the network would have no input");
    }
    top.close_object("encoding", section);
    spec.sections.encoding = options.encoding_section.empty() ? "encoding" : options.encoding_section;
    return features;
}

}  // namespace

void read_sections(Section& top, const ConfigOptions& options, Spec& spec) {
    check_option("alignment", options.alignment, 1);
    for (const char* key : {"n_output_dims", "encoding", "network"}) top.allow(key);
    if (!options.encoding_section.empty() || !options.network_section.empty()) allow_other_models(top);
    spec.parts = options.parts;
    spec.alignment = options.alignment;

    const bool has_network = options.parts != Parts::encoding;
    Slice value =
        spec.whole(spec.add({.name = "input", .width = read_dims(top, "n_input_dims", options.n_input_dims)}, {}));
    read_instances(top, spec);
    const int n_outputs = has_network ? read_dims(top, "n_output_dims", options.n_output_dims) : 0;
    if (options.parts != Parts::network) value = read_encoding_section(top, value, options, spec);
    if (has_network) {
        Section network =
            picked_or_usual(top, options.network_section, "network", "5 hidden layers of 128 neurons, with ReLU");
        value = spec.whole(add_mlp(network, {"network", {value}, n_outputs}, spec));
        top.close_object("network", network);
        spec.sections.network = options.network_section.empty() ? "network" : options.network_section;
    }
    spec.set_outputs({value});
}

bool picks_sections(const ConfigOptions& options) {
    return options.parts != Parts::both || !options.encoding_section.empty() || !options.network_section.empty();
}

int stated_dims(Section& top, std::string_view key, int from_caller) {
    check_option(key, from_caller, 0);
    top.allow(key);
    return from_caller != 0 ? from_caller : top.optional_integer(key, {1, limits::kWidth}).value_or(0);
}

}  // namespace kiln::detail
