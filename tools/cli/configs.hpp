// The configs that a file and the flags describe: one, or several when --set sweeps.
#pragma once

#include "commands.hpp"
#include "console.hpp"

#include <functional>
#include <string>
#include <vector>

namespace kiln::cli {

inline constexpr std::size_t kMaxVariants = 10000;

/// One combination of the values given to --set.
struct Variant {
    std::string suffix;  ///< Tells it from the others, as in ` network.n_neurons=64`. Empty without a sweep.
    ConfigOptions options;
    std::vector<std::string> swept = {};  ///< The overrides that `suffix` names.
};

/// What the data suggests, for a config and flags that say nothing. 0: no suggestion.
struct Dims {
    int inputs = 0;
    int outputs = 0;
};

struct NamedConfig {
    std::string name;
    Config config;
};

/// Every combination, with the last --set changing fastest.
std::vector<Variant> variants(const Flags& flags);

using ConfigLoader = std::function<Config(const ConfigOptions&)>;

/// The same for one config. A key that only some variants read, as in a sweep over `otype`, is left out of the others,
/// and those that are then alike count once.
std::vector<Variant> variants_of(const Flags& flags, const ConfigLoader& load);
std::vector<Variant> variants_of(const Flags& flags, const std::string& file, Dims fallback = {});

/// The same for several configs that are compared, where it is enough that one of them reads a key.
std::vector<std::vector<Variant>> variants_of_each(const Flags& flags, const std::vector<ConfigLoader>& loaders);

/// For a command whose result has room for one config. Rejects a sweep.
ConfigOptions only_variant(const Flags& flags);

/// Passes on a failure to read one of the user's files as bad input, and names the flag that would help.
[[noreturn]] void reject_input(const Error& error);

/// From a config file or a checkpoint.
Config load_config(const std::string& file, ConfigOptions options, Dims fallback = {});

/// Every variant of every file.
std::vector<NamedConfig> load_configs(const Flags& flags, const std::vector<std::string>& files);

/// Whether an output depends on parameters that are not frozen.
bool has_params_to_train(const Config& config);

/// For the end of a message about values that are not finite. Empty unless the model computes in fp16.
std::string half_range_advice(const Config& config);

}  // namespace kiln::cli
