#include <kiln/config.hpp>

#include "base/fail.hpp"
#include "config/document.hpp"
#include "config/read_spec.hpp"
#include "config/spelling.hpp"

namespace kiln {
namespace {

std::shared_ptr<const detail::Spec> make_spec(std::string_view text, const std::filesystem::path& file,
                                              const ConfigOptions& options) {
    detail::Warnings warnings(options);
    const detail::Document document(text, file, options, warnings);
    auto spec = std::make_shared<detail::Spec>(detail::read_spec(document, options));
    if (!document.graph_edits().empty()) {
        if (!spec->has_nodes_key) {
            detail::fail(
                ErrorKind::config,
                "override {}: it needs the whole NeRF, but the numbers of inputs and outputs ask for one model alone",
                detail::in_quotes(document.graph_edits().front()));
        }
        const ConfigOptions edits = {.overrides = document.graph_edits(), .outputs = options.outputs};
        *spec = detail::read_spec(detail::Document(spec->resolved_json, {}, edits, warnings), edits);
    }
    spec->files = document.files();
    warnings.refuse_if_strict();
    return spec;
}

std::vector<Port> ports_of(const detail::Spec& spec, const detail::Slices& slices) {
    const std::vector<bool> is_needed = spec.needed();
    std::vector<Port> ports;
    int column = 0;
    for (const detail::Slice& slice : slices) {
        ports.push_back({spec.name_of(slice), column, slice.count, is_needed[slice.node]});
        column += slice.count;
    }
    return ports;
}

}  // namespace

Config::Config(std::shared_ptr<const detail::Spec> spec) : state_(std::move(spec)) {}

Config Config::load(const std::filesystem::path& file, const ConfigOptions& options) {
    return Config(make_spec(detail::read_config_file(file), file, options));
}

Config Config::parse(std::string_view json, const ConfigOptions& options) {
    return Config(make_spec(json, {}, options));
}

int Config::n_input_dims() const {
    return state_->n_inputs;
}

int Config::n_output_dims() const {
    return state_->n_outputs;
}

std::vector<Port> Config::inputs() const {
    std::vector<Port> ports = ports_of(*state_, state_->inputs());
    const std::vector<detail::InputUse> uses = input_uses(*state_);
    for (Port& port : ports) {
        for (int i = 0; i < port.n_dims; ++i) port.n_indices.push_back(uses[port.first_column + i].n_indices);
    }
    return ports;
}

std::vector<Port> Config::outputs() const {
    return ports_of(*state_, state_->outputs);
}

std::vector<ParamBlock> Config::blocks() const {
    std::vector<ParamBlock> blocks;
    for (const detail::NamedBlock& block : detail::blocks_of(*state_))
        blocks.push_back({block.name, state_->nodes[block.node].name, block.offset, block.rows, block.cols});
    return blocks;
}

ParamBlock Config::block(std::string_view name) const {
    const std::vector<ParamBlock> all = blocks();
    std::vector<std::string_view> names;
    for (const ParamBlock& block : all) {
        if (names.emplace_back(block.name) == name) return block;
    }
    detail::fail(ErrorKind::argument, "the model has no parameter block named {}{}", detail::in_quotes(name),
                 detail::suggestion(name, names));
}

int Config::n_instances() const {
    return state_->n_instances;
}

int Config::n_level_weights() const {
    return state_->n_level_weights;
}

std::int64_t Config::n_params() const {
    return state_->n_params;
}

std::string Config::json() const {
    return state_->resolved_json;
}

std::vector<std::filesystem::path> Config::files() const {
    return state_->files;
}

}  // namespace kiln
