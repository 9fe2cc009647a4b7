#include "config/read_nerf.hpp"

#include "base/integers.hpp"
#include "config/read_graph.hpp"
#include "config/read_sections.hpp"
#include "ops/limits.hpp"

#include <nlohmann/json.hpp>

namespace kiln::detail {
namespace {

constexpr int kSpaceDims = 3;
constexpr int kColorChannels = 3;

class NerfReader {
public:
    NerfReader(Section& top, Spec& spec) : top_(top), spec_(spec) {}

    void read() && {
        constexpr int kFinestResolution = 2048;
        constexpr int kLargestAabbScale = 1 << 16;
        const int aabb_scale = top_.optional_integer("aabb_scale", {1, kLargestAabbScale}).value_or(1);
        if (Section grid = top_.object("encoding");
            grid.holds("max_resolution") || grid.optional_real("per_level_scale") > 0)
            top_.leave_unused("aabb_scale", "of no use to a grid that states its per_level_scale or max_resolution");
        for (const char* key : {"envmap", "distortion_map"}) top_.allow(key);
        const Slice position = add_input("position");
        const Slice direction = add_input("direction");
        read_instances(top_, spec_);

        const Slice features =
            read_encoding_node("encoding", {"features", {position}},
                               {.finest_resolution = static_cast<float>(kFinestResolution * aabb_scale)});
        const Slice geometry = read_geometry(features);
        const Slice view = read_encoding_node("dir_encoding", {"view", {direction}}, {.alignment = kNetworkAlignment});
        const Slice color = read_color({geometry, view});
        const Slice density = add_activation("density", Activation::of<activations::TruncExp>(), {geometry.node, 0, 1});
        spec_.set_outputs({color, density});
        top_.record_value("outputs", names_of(spec_.outputs));
    }

private:
    [[nodiscard]] std::vector<std::string> names_of(const Slices& slices) const {
        std::vector<std::string> names;
        for (const Slice& slice : slices) names.push_back(spec_.name_of(slice));
        return names;
    }

    Slice add_input(const char* name) {
        top_.record_element("inputs", {{"name", name}, {"n_dims", kSpaceDims}});
        return spec_.whole(spec_.add({.name = name, .width = kSpaceDims}, {}));
    }

    Section open(std::string_view key, const Node& node) {
        if (!top_.has(key)) top_.reject(key, "an object, as a NeRF of instant-ngp's has one");
        Section section = top_.object(key);
        section.record_value("name", node.name);
        section.record_value("input", names_of(node.inputs));
        return section;
    }

    Slice close(Section& section) {
        top_.close_element("nodes", section);
        return spec_.whole(spec_.nodes.size() - 1);
    }

    Slice read_encoding_node(std::string_view key, const Node& node, const EncodingOptions& options) {
        Section section = open(key, node);
        if (options.alignment > 1) section.record("alignment", options.alignment);
        if (spec_.nodes[add_encoding(section, node, options, spec_)].width == 0) section.refuse("gives no features");
        return close(section);
    }

    /// The colour network reads its padding too.
    Slice read_geometry(const Slice& features) {
        Node node{"geometry", {features}};
        Section section = open("network", node);
        node.width =
            round_up(section.optional_integer("n_output_dims", {1, limits::kWidth / 2}).value_or(1), kNetworkAlignment);
        section.record("n_output_dims", node.width);
        add_mlp(section, node, spec_);
        return close(section);
    }

    /// instant-ngp applies a sigmoid of its own to whatever the network gives.
    Slice read_color(Slices inputs) {
        const Activation sigmoid = Activation::of<activations::Sigmoid>();
        const Node node{"color", std::move(inputs), kColorChannels};
        Section section = open("rgb_network", node);
        if (width_of(node.inputs) > limits::kWidth) section.refuse(fmt::format("takes over {} inputs", limits::kWidth));
        section.record("n_output_dims", node.width);
        add_mlp(section, node, spec_);
        if (Activation& output = spec_.layers.back().activation; output.is<activations::None>()) {
            output = sigmoid;
            section.record_value("output_activation", sigmoid.traits().name);
            return close(section);
        }
        section.record_value("name", spec_.nodes.back().name = "raw_color");
        return add_activation(node.name, sigmoid, close(section));
    }

    Slice add_activation(const std::string& name, const Activation& activation, const Slice& input) {
        top_.record_element("nodes",
                            {{"name", name}, {"input", spec_.name_of(input)}, {"otype", activation.traits().name}});
        return spec_.whole(
            spec_.add({name, {input}, input.count}, Encoding::of(Activated{activation}, 0, input.count)));
    }

    Section& top_;
    Spec& spec_;
};

}  // namespace

bool asks_for_whole_nerf(const ConfigOptions& options) {
    return !picks_sections(options) && (options.n_input_dims == 0 || options.n_input_dims == 2 * kSpaceDims) &&
           (options.n_output_dims == 0 || options.n_output_dims == kColorChannels + 1 || !options.outputs.empty());
}

bool is_nerf(Section& top, const ConfigOptions& options) {
    if (picks_sections(options) || !top.holds("rgb_network")) return false;
    return asks_for_whole_nerf({.n_input_dims = stated_dims(top, "n_input_dims", options.n_input_dims),
                                .n_output_dims = stated_dims(top, "n_output_dims", options.n_output_dims),
                                .outputs = options.outputs});
}

void read_nerf(Section& top, Spec& spec) {
    NerfReader(top, spec).read();
}

}  // namespace kiln::detail
