// From tiny-cuda-nn's snapshots to checkpoints, and back.
#include <kiln/files.hpp>

#include "base/access.hpp"
#include "base/os.hpp"
#include "compat/gzip_file.hpp"
#include "compat/nerf_snapshot.hpp"
#include "compat/snapshot_optimizer.hpp"
#include "compat/tcnn_kernels.hpp"
#include "config/extensions.hpp"
#include "config/reload.hpp"
#include "io/checkpoint.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace kiln {
namespace {

using namespace detail;
using namespace detail::io;

constexpr const char* kNgpKey = "snapshot";
constexpr const char* kParamsName = "the parameter vector";

const Spec& spec_of(const Config& config) {
    return *Access::state(config);
}

// instant-ngp works these out from its data, and does not store them. Our defaults would give another grid.
void require_grid_settings(const Spec& spec, const InputFile& file) {
    const Encoding* encoding = spec.encoding(spec.inputs().size());
    const Grid* grid = encoding != nullptr ? std::get_if<Grid>(&encoding->kind) : nullptr;
    const auto ask_for = [&](std::string_view key, std::string_view alternative) {
        fail(ErrorKind::config,
             "{0}: instant-ngp worked out encoding.{1} and did not store it; set encoding.{1} to the value that it "
             "printed when it built the grid{2}",
             file.name(), key, alternative);
    };
    if (grid != nullptr && grid->unstated.base_resolution) ask_for("base_resolution", "");
    if (grid != nullptr && grid->unstated.per_level_scale) {
        ask_for("per_level_scale", ", or encoding.max_resolution to the resolution of its finest level");
    }
}

const char* picked_or(const std::string& picked, const char* usual) {
    return picked.empty() ? usual : picked.c_str();
}

/// instant-ngp stores `parent` too, though it has merged that file in. It is left out, so no other file is opened.
Json stored_sections(const Json& root, std::initializer_list<const char*> models) {
    std::vector<const char*> keys = {"n_input_dims", "n_output_dims", "loss", "optimizer"};
    keys.insert(keys.end(), models);
    Json stored = Json::object();
    for (const char* key : keys) {
        if (root.contains(key) && std::string_view(key) != "parent") stored[key] = root.at(key);
    }
    return stored;
}

Config config_around_snapshot(const Json& root, const InputFile& file, const ImportOptions& options) {
    if (!root.contains(kNgpKey)) {
        fail(ErrorKind::argument, "{} holds no config; pass the one that it was trained with", file.name());
    }
    ConfigOptions config_options = options.stored_config;
    if (!config_options.log) config_options.log = options.log;
    const char* encoding = picked_or(config_options.encoding_section, "encoding");
    const char* network = picked_or(config_options.network_section, "network");
    const Json stored = stored_sections(root, {encoding, network});
    return Config::parse(stored.dump(-1, ' ', false, Json::error_handler_t::replace), config_options);
}

Packing packing_of_params(const SnapshotMap& map, const Spec& spec) {
    if (!map.has("params_type")) return spec.precision == Precision::fp32 ? Packing::fp32 : Packing::fp16;
    if (map.equals("params_type", "float")) return Packing::fp32;
    if (!map.equals("params_type", "__half")) map.refuse("params_type", R"("__half" or "float")");
    return Packing::fp16;
}

Checkpoint unpack_snapshot(const SnapshotMap& map, const Config& config, bool with_optimizer, const Log& log) {
    const Spec& spec = spec_of(config);
    Checkpoint checkpoint{
        config, map.floats("params_binary", packing_of_params(map, spec), static_cast<std::size_t>(spec.n_params))};
    if (!with_optimizer || !map.has("optimizer")) return checkpoint;
    if (!spec.training_problem.empty()) {
        report(log, LogLevel::warning, "the optimizer's state is left out: {}", spec.training_problem);
        return checkpoint;
    }

    if (uses_shampoo(spec.optimizer)) map.refuse("optimizer", "none, as snapshots cannot hold Shampoo's state");
    ImportedOptimizer optimizer = import_optimizer(map.map("optimizer"), spec);
    checkpoint.config = with_overrides(config, optimizer.overrides, log);
    checkpoint.optimizer = std::move(optimizer.state);
    checkpoint.steps = optimizer.steps;
    return checkpoint;
}

/// Gives the config the conventions of the kernels that trained it.
Config following_tcnn(const Config& given, const InputFile& file, const Log& log) {
    Config config = as_trained(given, file.name(), log);
    if (const std::string problem = indexing_problem(config); !problem.empty())
        fail(ErrorKind::config, "{}: {}", file.name(), problem);
    return config;
}

Checkpoint unpack_model(const SnapshotMap& map, const Config& given, const InputFile& file,
                        const ImportOptions& options) {
    // Every fault shows in this rehearsal, before any array takes memory.
    unpack_snapshot(map.unread(), given, options.optimizer_state, {});
    return unpack_snapshot(map, following_tcnn(given, file, options.log), options.optimizer_state, options.log);
}

Checkpoint unpack_nerf(const SnapshotMap& map, const Json& root, const InputFile& file, const ImportOptions& options) {
    const NerfSnapshot nerf(stored_sections(root, {"encoding", "network", "dir_encoding", "rgb_network"}), map,
                            file.name());
    const Config wanted = nerf.wanted(options);
    if (spec_of(wanted).has_nodes_key) return unpack_model(map, wanted, file, options);
    const Config config = following_tcnn(wanted, file, options.log);
    if (options.optimizer_state && map.has("optimizer"))
        report(options.log, LogLevel::info, "the optimizer's state is left out, as it belongs to the whole NeRF");
    return {config, nerf.params_of(wanted, unpack_snapshot(map, nerf.whole(), false, {}).params)};
}

Checkpoint read_snapshot(const std::filesystem::path& snapshot, const ImportOptions& options) {
    const std::unique_ptr<InputFile> file = open_unpacked(snapshot);
    const Json root = decode_snapshot(*file);
    const SnapshotMap top(*file, root);
    const SnapshotMap map = top.has(kNgpKey) ? top.map(kNgpKey) : top;
    if (!map.has("params_binary")) map.refuse("params_binary", "a snapshot's parameters");
    if (top.has("rgb_network") && map.has("nerf")) return unpack_nerf(map, root, *file, options);

    const Config given = options.config ? *options.config : config_around_snapshot(root, *file, options);
    if (top.has(kNgpKey)) require_grid_settings(spec_of(given), *file);
    return unpack_model(map, given, *file, options);
}

Packing packing_to_write(const Spec& spec, const ExportOptions& options) {
    return options.float_params || spec.precision == Precision::fp32 ? Packing::fp32 : Packing::fp16;
}

/// Goes by the header alone, so that a refusal takes no memory.
void check_export(const std::filesystem::path& file, const ExportOptions& options) {
    const Checkpoint header = read_checkpoint(file, {}, Contents::config);
    const Spec& spec = spec_of(header.config);
    if (const auto lacks = extensions_of(spec); !lacks.empty()) {
        fail(ErrorKind::config, "{}: tiny-cuda-nn could not use these weights, as it lacks {}", os::text_of(file),
             fmt::join(lacks, "; "));
    }
    name_kernels_to_use(header.config, os::text_of(file), options.log);
    require_packable(kParamsName, static_cast<std::uint64_t>(spec.n_params), packing_to_write(spec, options));
    if (options.optimizer_state && header.file_has_optimizer && !uses_shampoo(spec.optimizer)) {
        require_exportable(spec.optimizer, spec);
    }
}

Json make_snapshot(const Checkpoint& checkpoint, const ExportOptions& options) {
    const Spec& spec = spec_of(checkpoint.config);
    const Packing packing = packing_to_write(spec, options);
    const auto& params = checkpoint.inference_params.empty() ? checkpoint.params : checkpoint.inference_params;
    Json map = {{"n_params", spec.n_params}, {"params_type", packing == Packing::fp32 ? "float" : "__half"}};
    map["params_binary"] = pack(kParamsName, params, packing);
    if (checkpoint.optimizer && uses_shampoo(spec.optimizer)) {
        report(options.log, LogLevel::warning, "snapshots cannot hold Shampoo's state, so the optimizer is left out");
    } else if (checkpoint.optimizer) {
        map["optimizer"] = export_optimizer(*checkpoint.optimizer, spec);
    }
    return map;
}

}  // namespace

void import_snapshot(const std::filesystem::path& snapshot, const std::filesystem::path& checkpoint,
                     const ImportOptions& options) {
    require_other_file(checkpoint, snapshot);
    if (options.config) {
        for (const std::filesystem::path& file : options.config->files()) require_other_file(checkpoint, file);
    }
    write_checkpoint(checkpoint, read_snapshot(snapshot, options));
}

void export_snapshot(const std::filesystem::path& checkpoint, const std::filesystem::path& snapshot,
                     const ExportOptions& options) {
    require_other_file(snapshot, checkpoint);
    check_export(checkpoint, options);
    const Checkpoint source = read_checkpoint(checkpoint, {.log = options.log},
                                              options.optimizer_state ? Contents::optimizer : Contents::weights);
    const Json map = make_snapshot(source, options);
    std::string bytes;
    if (options.json_text) {
        bytes = map.dump();
    } else {
        Json::to_msgpack(map, bytes);
    }
    write_file(snapshot, std::vector<std::string_view>{bytes});
}

}  // namespace kiln
