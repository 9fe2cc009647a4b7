// The C interface to configs.
#include "api/c_arguments.hpp"
#include "base/fail.hpp"

namespace kiln::detail::c_api {
namespace {

ConfigOptions to_config_options(const kiln_config_options* options) {
    const auto given = read_struct(options, "options");
    return {.n_input_dims = given.n_input_dims,
            .n_output_dims = given.n_output_dims,
            .parts = to_enum(given.parts, Parts::network, "parts"),
            .alignment = given.alignment != 0 ? given.alignment : 1,
            .overrides = to_texts(given.overrides, given.n_overrides, "overrides"),
            .log = to_log(given.log, given.log_user),
            .encoding_section = to_text(given.encoding_section),
            .network_section = to_text(given.network_section),
            .strict = given.strict != 0,
            .outputs = to_texts(given.outputs, given.n_outputs, "outputs")};
}

template <class Item>
const Item& item_at(const std::vector<Item>& items, std::uint64_t index) {
    if (index >= items.size()) fail(ErrorKind::argument, "index is {}, but there are only {}", index, items.size());
    return items[index];
}

void give_port(const Port& found, kiln_port* port) {
    fill_struct(port,
                {.size = 0,
                 .name = found.name.c_str(),
                 .n_indices = found.n_indices.empty() ? nullptr : found.n_indices.data(),
                 .first_column = found.first_column,
                 .n_dims = found.n_dims,
                 .is_needed = found.is_needed,
                 .reserved = 0},
                "port");
}

}  // namespace

extern "C" {

kiln_status kiln_config_load(const char* file, const kiln_config_options* options, kiln_config** config) {
    return create(__func__, config,
                  [&] { return Config::load(to_path(required(file, "file")), to_config_options(options)); });
}

kiln_status kiln_config_parse(const char* json, const kiln_config_options* options, kiln_config** config) {
    return create(__func__, config, [&] { return Config::parse(required(json, "json"), to_config_options(options)); });
}

void kiln_config_destroy(kiln_config* config) {
    delete config;
}

kiln_status kiln_config_get_info(const kiln_config* config, kiln_config_info* info) {
    return guarded(__func__, [&] {
        const Config& described = held(config, "config");
        fill_struct(info,
                    {.size = 0,
                     .n_params = static_cast<std::uint64_t>(described.n_params()),
                     .n_inputs = config->inputs.size(),
                     .n_outputs = config->outputs.size(),
                     .n_blocks = config->blocks.size(),
                     .n_input_dims = described.n_input_dims(),
                     .n_output_dims = described.n_output_dims(),
                     .n_instances = described.n_instances(),
                     .n_level_weights = described.n_level_weights()},
                    "info");
    });
}

kiln_status kiln_config_input(const kiln_config* config, uint64_t index, kiln_port* port) {
    return guarded(__func__, [&] { give_port(item_at(required(config, "config")->inputs, index), port); });
}

kiln_status kiln_config_output(const kiln_config* config, uint64_t index, kiln_port* port) {
    return guarded(__func__, [&] { give_port(item_at(required(config, "config")->outputs, index), port); });
}

kiln_status kiln_config_block(const kiln_config* config, uint64_t index, kiln_param_block* block) {
    return guarded(__func__, [&] {
        const ParamBlock& found = item_at(required(config, "config")->blocks, index);
        fill_struct(block,
                    {.size = 0,
                     .name = found.name.c_str(),
                     .node = found.node.c_str(),
                     .offset = found.offset,
                     .rows = found.rows,
                     .cols = found.cols},
                    "block");
    });
}

kiln_status kiln_config_json(const kiln_config* config, kiln_bytes** json) {
    return create(__func__, json, [&] { return held(config, "config").json(); });
}

}  // extern "C"
}  // namespace kiln::detail::c_api
