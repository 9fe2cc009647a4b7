#include "compat/tcnn_kernels.hpp"

#include "base/access.hpp"
#include "base/fail.hpp"
#include "compat/same_features.hpp"
#include "config/json_text.hpp"
#include "config/reload.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>

namespace kiln::detail::io {
namespace {

constexpr const char* kPrecompiled = "tcnn_kernels=Precompiled";
constexpr const char* kJit = "tcnn_kernels=JIT";

/// Parts inherit a key, unless they state it.
void add_parts_that_state(const std::string& key, const Json& encoding, std::string_view path,
                          std::vector<std::string>& paths) {
    const Json parts = encoding.value("nested", Json::array());
    for (std::size_t i = 0; i < parts.size(); ++i) {
        const std::string inner = fmt::format("{}.nested.{}", path, i);
        if (parts[i].contains(key)) paths.push_back(inner);
        add_parts_that_state(key, parts[i], inner, paths);
    }
}

/// The paths at which overrides must set a key, for it to hold in every encoding.
std::vector<std::string> encoding_paths(const Spec& spec, const std::string& key) {
    const Json resolved = Json::parse(spec.resolved_json);
    std::vector<std::string> paths;
    for (std::size_t node = 0; node < spec.nodes.size(); ++node) {
        const Encoding* encoding = spec.encoding(node);
        if (encoding == nullptr || encoding->is_computed()) continue;
        const std::string& name = spec.nodes[node].name;
        const std::string path = (spec.has_nodes_key ? "nodes." : "") + name;
        paths.push_back(path);
        const auto is_named = [&](const Json& keys) { return keys.at("name") == name; };
        const Json section = resolved.value(spec.has_nodes_key ? "nodes" : name, Json::object());
        const Json& keys = spec.has_nodes_key ? *std::find_if(section.begin(), section.end(), is_named) : section;
        add_parts_that_state(key, keys, path, paths);
    }
    return paths;
}

/// The config with this edit to each encoding, unless that changes no feature.
std::optional<Config> changed_by(const Config& config, const std::string& edit,
                                 Compared compared = Compared::in_range) {
    std::vector<std::string> edits = encoding_paths(*Access::state(config), edit.substr(0, edit.find('=')));
    if (edits.empty()) return {};
    for (std::string& path : edits) path = fmt::format("{}.{}", path, edit);
    Config edited = with_overrides(config, edits, {});
    if (same_features(*Access::state(config), *Access::state(edited), compared)) return {};
    return edited;
}

bool has_fixed_point_grid(const Spec& spec) {
    return std::ranges::any_of(input_uses(spec), &InputUse::as_integer);
}

}  // namespace

Config as_trained(const Config& config, const std::string& file, const Log& log) {
    if (Access::state(config)->stated.kernels) return config;
    if (has_fixed_point_grid(*Access::state(config))) {
        fail(ErrorKind::config,
             "{}: only tiny-cuda-nn's JIT kernels heed fixed_point_pos; set encoding.tcnn_kernels to JIT or "
             "Precompiled, whichever trained these weights",
             file);
    }
    const std::optional<Config> precompiled = changed_by(config, kPrecompiled, Compared::everywhere);
    if (precompiled || changed_by(config, kJit)) {
        report(log, LogLevel::info,
               "{}: this encoding now follows tiny-cuda-nn's default kernels; if its JIT trained the weights, set "
               "encoding.tcnn_kernels=JIT",
               file);
    }
    return precompiled.value_or(config);
}

void name_kernels_to_use(const Config& config, const std::string& file, const Log& log) {
    const bool suits_precompiled = !changed_by(config, kPrecompiled);
    const bool suits_jit = !changed_by(config, kJit);
    if (!suits_precompiled && !suits_jit) {
        fail(ErrorKind::config,
             "{}: these weights would give other outputs with either kind of tiny-cuda-nn's kernels; train with "
             "encoding.tcnn_kernels set to Precompiled or JIT",
             file);
    }
    if (suits_precompiled != suits_jit) {
        report(log, LogLevel::warning, "{}: in tiny-cuda-nn, these weights need JIT fusion turned {}", file,
               suits_jit ? "on" : "off");
    }
    if (changed_by(config, "indexing=Standard"))
        report(log, LogLevel::warning, "{}: these weights need a tiny-cuda-nn from before its commit f46b652", file);
}

std::string indexing_problem(const Config& config) {
    for (const Encoding* encoding : grids_of(*Access::state(config))) {
        const Grid& grid = std::get<Grid>(encoding->kind);
        if (!grid.unstated.indexing || !grid.indexings_differ) continue;
        return "tiny-cuda-nn changed how it indexes this grid's finest levels on 24 June 2025 (commit f46b652), and "
               "weights do not tell their age; set encoding.indexing to Legacy if an earlier version trained them, "
               "and else to Standard";
    }
    return {};
}

std::string foreign_weights_problem(const Config& config) {
    std::string problem = indexing_problem(config);
    if (!Access::state(config)->stated.kernels && (changed_by(config, kPrecompiled) || changed_by(config, kJit))) {
        problem += problem.empty() ? "" : ". Also, ";
        problem +=
            "tiny-cuda-nn's kernels leave the formulas for this encoding; set encoding.tcnn_kernels to Precompiled "
            "(its default) or JIT if those trained the weights, and else to None";
    }
    return problem;
}

}  // namespace kiln::detail::io
