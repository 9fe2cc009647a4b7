#include "configs.hpp"

#include "files.hpp"
#include "paths.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <set>

namespace kiln::cli {
namespace {

// A comma inside a JSON array, object or string belongs to the value.
std::vector<std::string> split_sweep(std::string_view list) {
    std::vector<std::string> values(1);
    int depth = 0;
    bool quoted = false;
    bool escaped = false;
    for (const char c : list) {
        if (quoted) {
            quoted = escaped || c != '"';
            escaped = !escaped && c == '\\';
        } else if (c == '"') {
            quoted = true;
        } else if (c == '[' || c == '{') {
            ++depth;
        } else if (c == ']' || c == '}') {
            --depth;
        } else if (c == ',' && depth == 0) {
            values.emplace_back();
            continue;
        }
        values.back() += c;
    }
    return values;
}

/// The edits that one --set stands for.
struct Sweep {
    std::string key;  ///< With its equals sign.
    std::vector<std::string> values;
};

Sweep sweep_of(const std::string& set) {
    const std::size_t equals = set.find('=');
    if (equals == 0 || equals == std::string::npos) reject("--set {}: expected KEY=VALUE or KEY=A,B", set);
    Sweep sweep = {set.substr(0, equals + 1), split_sweep(std::string_view(set).substr(equals + 1))};
    if (std::ranges::count(sweep.values, std::string()) > 0) reject("--set {}: a value is empty", set);
    return sweep;
}

std::vector<Variant> combine(const std::vector<Variant>& earlier, const Sweep& sweep) {
    std::vector<Variant> combined;
    for (const Variant& base : earlier) {
        for (const std::string& value : sweep.values) {
            Variant& variant = combined.emplace_back(base);
            variant.options.overrides.push_back(sweep.key + value);
            if (sweep.values.size() == 1) continue;
            variant.suffix += " " + sweep.key + value;
            variant.swept.push_back(sweep.key + value);
        }
    }
    return combined;
}

bool mentions(const Error& error, std::string_view words) {
    return std::string_view(error.what()).find(words) != std::string_view::npos;
}

bool lacks_dims(const Error& error, const std::string& key) {
    return mentions(error, key + " is not known");
}

std::string key_of(const std::string& edit) {
    return edit.substr(0, edit.find('='));
}

void reject_if_undone(const Sweep& sweep, std::span<const Sweep> later) {
    if (sweep.values.size() == 1) return;
    for (const Sweep& other : later) {
        if (sweep.key == other.key || sweep.key.starts_with(key_of(other.key) + ".")) {
            reject("a later --set of {} undoes the sweep over {}", key_of(other.key), key_of(sweep.key));
        }
    }
}

// A key that the variant reads in another place is a mistake, however many others read it where it is.
bool has_no_use_for(const Error& error, const std::string& key) {
    const std::string last_step = key.substr(key.rfind('.') + 1);
    return mentions(error, fmt::format(": nothing reads {};", key)) && !mentions(error, "." + last_step + "?");
}

/// Returns the keys that it took out. Any other fault is left for the real reading to report.
std::set<std::string> drop_unread_edits(Variant& variant, const ConfigLoader& load) {
    std::vector<std::string>& edits = variant.options.overrides;
    std::set<std::string> dropped;
    while (true) {
        try {
            ConfigOptions quiet = variant.options;
            quiet.log = {};
            load(quiet);
            return dropped;
        } catch (const Error& error) {
            const auto unread =
                std::ranges::find_if(edits, [&](const auto& edit) { return has_no_use_for(error, key_of(edit)); });
            if (unread == edits.end()) return dropped;
            dropped.insert(key_of(*unread));
            if (const std::size_t at = variant.suffix.find(" " + *unread); at != std::string::npos) {
                variant.suffix.erase(at, unread->size() + 1);
            }
            std::erase(variant.swept, *unread);
            edits.erase(unread);
        }
    }
}

Config stored_config(const std::string& file, const ConfigOptions& options) {
    if (options.parts != Parts::both || options.alignment != 1) {
        reject("{} is a checkpoint, which holds its own --only and --alignment", file);
    }
    if (!options.encoding_section.empty() || !options.network_section.empty()) {
        reject("{} is a checkpoint, which holds one model; leave out --encoding and --network", file);
    }
    Config config = checkpoint_config(path_of(file),
                                      {.overrides = options.overrides, .log = options.log, .outputs = options.outputs});
    const auto require = [&](std::string_view flag, int given, int stored) {
        if (given != 0 && given != stored)
            reject("{}: expected {} {}, found {} in the file", file, flag, given, stored);
    };
    require("--in-dims", options.n_input_dims, config.n_input_dims());
    require("--out-dims", options.n_output_dims, config.n_output_dims());
    return config;
}

/// Data of other widths asks a NeRF of instant-ngp's for one of its models alone, as --in-dims would.
Config suited_to_data(Config config, const std::string& file, ConfigOptions options, Dims data) {
    const bool is_graph = Json::parse(config.json()).contains("nodes");
    if (!is_graph || data.inputs == 0 || data.inputs == config.n_input_dims()) return config;
    if (options.n_input_dims != 0 || !options.outputs.empty()) return config;
    options.n_input_dims = data.inputs;
    try {
        return load_config(file, options, data);
    } catch (const Error&) {
        return config;  // The caller says how it differs from the data.
    }
}

}  // namespace

std::vector<Variant> variants(const Flags& flags) {
    std::vector<Sweep> sweeps;
    std::size_t count = 1;
    for (const std::string& set : flags.sets) {
        const std::size_t values = sweeps.emplace_back(sweep_of(set)).values.size();
        if (values > kMaxVariants / count) reject("--set sweeps more than {} variants", kMaxVariants);
        count *= values;
    }
    for (const Sweep& sweep : sweeps) reject_if_undone(sweep, {&sweep + 1, sweeps.data() + sweeps.size()});
    std::vector<Variant> all = {{"", flags.config}};
    all.front().options.log = input_log(flags.config.strict);
    for (const Sweep& sweep : sweeps) all = combine(all, sweep);
    return all;
}

std::vector<std::vector<Variant>> variants_of_each(const Flags& flags, const std::vector<ConfigLoader>& loaders) {
    const std::vector<Variant> all = variants(flags);
    const std::size_t count = all.size() * loaders.size();
    if (count > kMaxVariants) reject("the configs and --set make {} variants; the limit is {}", count, kMaxVariants);
    if (count == 1) return {all};
    std::vector<std::vector<Variant>> kept;
    std::map<std::string, std::size_t> times_dropped;
    for (const ConfigLoader& load : loaders) {
        kept.emplace_back();
        std::set<std::string> suffixes;
        for (Variant variant : all) {
            const std::set<std::string> dropped = drop_unread_edits(variant, load);
            for (const std::string& key : dropped) ++times_dropped[key];
            if (dropped.empty() || suffixes.insert(variant.suffix).second) kept.back().push_back(std::move(variant));
        }
    }
    // If no variant reads a key, each fails on it.
    if (std::ranges::any_of(times_dropped, [&](const auto& entry) { return entry.second == count; })) {
        std::ranges::fill(kept, all);
        return kept;
    }
    for (const auto& [key, times] : times_dropped) {
        log_line(LogLevel::info, fmt::format("{} is left out of the variants that have no such key", key));
    }
    return kept;
}

std::vector<Variant> variants_of(const Flags& flags, const ConfigLoader& load) {
    return variants_of_each(flags, {load}).front();
}

std::vector<Variant> variants_of(const Flags& flags, const std::string& file, Dims fallback) {
    return variants_of(flags, [&](const ConfigOptions& options) { return load_config(file, options, fallback); });
}

ConfigOptions only_variant(const Flags& flags) {
    const std::vector<Variant> all = variants(flags);
    if (all.size() > 1) reject("this command takes one config, but --set sweeps {} variants", all.size());
    return all.front().options;
}

void reject_input(const Error& error) {
    if (lacks_dims(error, "n_input_dims")) reject("{} (the flag is --in-dims)", error.what());
    if (lacks_dims(error, "n_output_dims")) reject("{} (the flag is --out-dims)", error.what());
    if (mentions(error, "holds no config")) reject("{} (the flag is --config)", error.what());
    reject("{}", error.what());
}

Config load_config(const std::string& file, ConfigOptions options, Dims fallback) {
    if ((has_extension(file, ".ingp") || has_extension(file, ".msgpack")) && !is_checkpoint(path_of(file)))
        reject("{} is a snapshot; make a checkpoint of it first, with `kiln convert`", file);
    try {
        return is_checkpoint(path_of(file))
                   ? stored_config(file, options)
                   : suited_to_data(Config::load(path_of(file), options), file, options, fallback);
    } catch (const Error& error) {
        if (lacks_dims(error, "n_input_dims") && fallback.inputs > 0) {
            options.n_input_dims = std::exchange(fallback.inputs, 0);
            Config config = load_config(file, options, fallback);
            if (config.n_input_dims() == options.n_input_dims || options.n_input_dims == 1) return config;
            --options.n_input_dims;  // The data's last column is the instance, which this does not count.
        } else if (lacks_dims(error, "n_output_dims") && fallback.outputs > 0) {
            options.n_output_dims = std::exchange(fallback.outputs, 0);
        } else {
            reject_input(error);
        }
    }
    return load_config(file, options, fallback);
}

std::vector<NamedConfig> load_configs(const Flags& flags, const std::vector<std::string>& files) {
    std::vector<NamedConfig> configs;
    for (const std::string& file : files) {
        for (const Variant& variant : variants_of(flags, file))
            configs.push_back({file + variant.suffix, load_config(file, variant.options)});
    }
    return configs;
}

bool has_params_to_train(const Config& config) {
    const Json nodes = Json::parse(Engine({.device = "cpu"}).inspect(config)).at("graph").at("nodes");
    return std::any_of(nodes.begin(), nodes.end(), [](const Json& node) {
        return node.at("n_params") != 0 && node.at("needed") == true && node.at("frozen") == false;
    });
}

std::string half_range_advice(const Config& config) {
    if (Json::parse(config.json()).at("precision") != "fp16") return "";
    return "; fp16 holds no weight or activation beyond 65504, so larger values need --set precision=bf16 or fp32";
}

}  // namespace kiln::cli
