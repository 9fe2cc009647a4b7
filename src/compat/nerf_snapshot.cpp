#include "compat/nerf_snapshot.hpp"

#include "base/access.hpp"
#include "config/nerf_edits.hpp"
#include "config/read_nerf.hpp"
#include "config/reload.hpp"
#include "config/spec.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace kiln::detail::io {
namespace {

std::string with_scale(Json sections, const SnapshotMap& state) {
    sections["aabb_scale"] =
        state.count(state.has("nerf/aabb_scale") || !state.has("nerf/dataset/aabb_scale") ? "nerf/aabb_scale"
                                                                                          : "nerf/dataset/aabb_scale");
    return sections.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// The first grid of a model's first node, which in a NeRF encodes the position. Null if there is none.
const Grid* first_grid(const Spec& spec) {
    const Encoding* encoding = spec.encoding(spec.inputs().size());
    if (encoding == nullptr || grids_of(*encoding).empty()) return nullptr;
    return &std::get<Grid>(grids_of(*encoding).front()->kind);
}

/// Where a section of the config went in the graph. Empty if it went nowhere.
std::string node_of(const std::string& section, const Spec& nerf) {
    const std::array parts = nerf_parts(std::ranges::count(nerf.nodes, "raw_color", &Node::name) != 0);
    const auto part = std::ranges::find(parts, section, &NerfPart::section);
    return part != parts.end() ? part->node : "";
}

}  // namespace

NerfSnapshot::NerfSnapshot(const Json& sections, const SnapshotMap& state, const std::string& file)
    : file_(file),
      stored_(with_scale(sections, state)),
      is_hdr_(state.is_true("nerf/dataset/is_hdr")),
      whole_(Config::parse(stored_)) {
    constexpr const char* kExtraInputs = "nerf/dataset/n_extra_learnable_dims";
    if (state.has(kExtraInputs) && state.count(kExtraInputs) != 0)
        state.refuse(kExtraInputs,
                     "0, as kiln cannot convert a NeRF whose colour reads a learned code for each picture");
}

std::string NerfSnapshot::one_model(const ConfigOptions& reading) const {
    // A model alone has no aabb_scale, so it is told what the graph made of that.
    Json stored = Json::parse(stored_);
    stored.erase("aabb_scale");
    const Json features = Json::parse(whole_.json()).at("nodes").at(0);
    for (const char* key : {"base_resolution", "per_level_scale"}) {
        if (features.contains(key)) stored["encoding"][key] = features[key];
    }
    for (const std::string section : {"dir_encoding", "rgb_network"}) {
        if (section != reading.encoding_section && section != reading.network_section) stored.erase(section);
    }
    return stored.dump();
}

Config NerfSnapshot::wanted(const ImportOptions& options) const {
    ConfigOptions reading = options.stored_config;
    if (!reading.log) reading.log = options.log;
    Config config = options.config
                        ? *options.config
                        : Config::parse(asks_for_whole_nerf(reading) ? stored_ : one_model(reading), reading);
    require_same_grid(config);
    const Spec& spec = *Access::state(config);
    if (!spec.has_nodes_key) {
        (void)source_blocks(config);
    } else if (is_hdr_ && !options.config) {
        // Pictures of high dynamic range make instant-ngp end in an exponential, and not in a sigmoid.
        const bool is_node = node_of("rgb_network", spec) != "color";
        return with_overrides(
            config, {is_node ? "nodes.color.otype=Exponential" : "nodes.color.output_activation=Exponential"}, {});
    }
    return config;
}

void NerfSnapshot::require_same_grid(const Config& model) const {
    const Spec& spec = *Access::state(model);
    const Grid* own = first_grid(spec);
    const Grid* stored = first_grid(*Access::state(whole_));
    if (own == nullptr || stored == nullptr || (!spec.has_nodes_key && spec.sections.encoding != "encoding")) return;
    const auto is_close = [](const GridLevel& a, const GridLevel& b) {
        return std::abs(a.scale - b.scale) <= 1e-5F * b.scale;
    };
    if (std::ranges::equal(own->levels, stored->levels, is_close)) return;
    fail(ErrorKind::config,
         "{}: the grid that was asked for has other resolutions than the one that was trained, which follows the "
         "scene's aabb_scale; the file holds its own config, which needs no other and no edit to its grid",
         file_);
}

std::vector<ParamBlock> NerfSnapshot::source_blocks(const Config& model) const {
    const Spec& spec = *Access::state(model);
    const std::vector<ParamBlock> stored = whole_.blocks();
    std::vector<ParamBlock> sources;
    for (const char* part : {"network", "encoding"}) {
        const std::string& section =
            part == std::string_view("network") ? spec.sections.network : spec.sections.encoding;
        std::vector<ParamBlock> own = model.blocks();
        std::vector<ParamBlock> theirs = stored;
        std::erase_if(own, [&](const ParamBlock& block) { return block.node != part; });
        std::erase_if(theirs,
                      [&](const ParamBlock& block) { return block.node != node_of(section, *Access::state(whole_)); });
        const auto same_shape = [](const ParamBlock& a, const ParamBlock& b) {
            return a.rows == b.rows && a.cols == b.cols;
        };
        if (!std::ranges::equal(own, theirs, same_shape)) {
            fail(ErrorKind::config, "{}: the NeRF's {} has other shapes than this model's {}{}", file_, section, part,
                 theirs.empty()
                     ? ""
                     : fmt::format("; its first block is {} x {}", theirs.front().rows, theirs.front().cols));
        }
        sources.insert(sources.end(), theirs.begin(), theirs.end());
    }
    return sources;
}

std::vector<float> NerfSnapshot::params_of(const Config& model, std::span<const float> params) const {
    std::vector<float> own;
    for (const ParamBlock& block : source_blocks(model)) {
        const auto first = params.begin() + block.offset;
        own.insert(own.end(), first, first + block.rows * block.cols);
    }
    return own;
}

}  // namespace kiln::detail::io
