// What the command line asks for, as plain structs, and the function that carries out each command.
#pragma once

#include <kiln/kiln.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace kiln::cli {

enum class ExitStatus { done = 0, failed = 1, bad_input = 2 };

/// The flags that commands have in common.
struct Flags {
    ConfigOptions config;           ///< Without overrides, which follow from `sets`.
    std::vector<std::string> sets;  ///< `KEY=VALUE`, or `KEY=A,B` to sweep.
    std::string device = "auto";
    std::string cache_dir;
    std::vector<std::string> cache_read_dirs;
    std::string bundle;
    bool ignores_bundles = false;  ///< Even the one that the environment names.
    std::uint64_t cache_max_bytes = 0;
    bool cache_only = false;
    std::uint32_t seed = 1337;
    bool debug = false;
    bool line_info = false;
    bool untuned = false;
    bool json = false;
};

/// A kernel of the user's own.
struct KernelArguments {
    std::string file;
    std::string entry;
    std::vector<std::string> defines;
    std::vector<std::string> include_dirs;
    std::string include_id;
    std::vector<std::string> nvrtc_options;
    std::vector<std::string> models;       ///< `NAME=CONFIG`.
    std::vector<std::string> model_flags;  ///< `NAME.FLAG=VALUE`.
    std::vector<std::string> headers;      ///< `NAME=FILE`.
};

/// With one more of the flags that say how to read a config, such as `--in-dims=3`.
Flags with_config_flag(const Flags& flags, const std::string& flag);

struct WarmArguments {
    std::vector<std::string> paths;
    std::vector<std::string> archs;
    Passes passes;
    unsigned jobs = 0;  ///< 0: one for each core.
    KernelArguments kernel;
    std::string bundle;  ///< To write.
    bool adds = false;   ///< To what that holds.
    bool tune = false;
    double budget = TuneOptions().seconds;  ///< These three are for tuning.
    std::vector<std::int64_t> rows;
    std::string sample;
};

struct TargetArguments {
    std::string config;
    std::string arch;
    Passes passes;
    bool dot = false;
    KernelArguments kernel;
};

struct HeaderArguments {
    std::string config;
    std::string name = "model";
    std::string arch;
    std::string output;
};

struct InferArguments {
    std::string config;
    std::string input;
    std::string output;
    std::string params;
};

struct FitArguments {
    std::vector<std::string> configs;
    std::vector<std::uint32_t> seeds = {Flags().seed};
    std::string image;
    int max_side = 0;  ///< 0: the picture as it is.
    std::string input;
    std::string target;
    std::int64_t steps = 1000;
    std::int64_t batch = 0;  ///< 0: what suits the device.
    double holdout = 0;      ///< The share of the rows that is never trained on.
    std::uint32_t split_seed = Flags().seed;
    std::string save;
    std::string render;
    std::string plot;
};

struct ConvertArguments {
    std::string input;
    std::string output;
    std::string config;
    bool no_optimizer = false;
    bool float_params = false;
};

struct CheckArguments {
    std::vector<std::string> configs;
    std::int64_t rows = 0;
    Passes passes = {.infer = true, .train = true, .backward = true, .second = true};
};

struct BenchArguments {
    std::vector<std::string> configs;
    std::string workloads;
    std::string baseline;
    std::vector<std::int64_t> rows;
    Passes passes = {.infer = true, .train = true};
};

ExitStatus warm(const Flags& flags, const WarmArguments& arguments);
ExitStatus inspect(const Flags& flags, const TargetArguments& arguments);
ExitStatus source(const Flags& flags, const TargetArguments& arguments);
ExitStatus header(const Flags& flags, const HeaderArguments& arguments);
ExitStatus infer(const Flags& flags, const InferArguments& arguments);
ExitStatus fit(const Flags& flags, const FitArguments& arguments);
ExitStatus convert(const Flags& flags, const ConvertArguments& arguments);
ExitStatus check(const Flags& flags, const CheckArguments& arguments);
ExitStatus bench(const Flags& flags, const BenchArguments& arguments);
ExitStatus doctor(const Flags& flags);

ExitStatus cache_list(const Flags& flags);
ExitStatus cache_verify(const Flags& flags);
ExitStatus cache_prune(const Flags& flags);
ExitStatus cache_clear(const Flags& flags);

}  // namespace kiln::cli
