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
    std::uint32_t seed = 1337;
    bool debug = false;
    bool json = false;
};

struct WarmArguments {
    std::vector<std::string> paths;
    std::vector<std::string> archs;
    std::vector<std::string> passes = {"infer"};
    unsigned jobs = 0;  ///< 0: one for each core.
    std::string kernel;
    std::string entry;
    std::vector<std::string> defines;
    std::vector<std::string> include_dirs;
};

struct TargetArguments {
    std::string config;
    std::string arch;
};

struct InferArguments {
    std::string config;
    std::string input;
    std::string output;
    std::string params;
};

struct CheckArguments {
    std::vector<std::string> configs;
    std::int64_t rows = 0;
};

struct BenchArguments {
    std::vector<std::string> configs;
    std::string workloads;
    std::string baseline;
    std::vector<std::int64_t> rows;
};

ExitStatus warm(const Flags& flags, const WarmArguments& arguments);
ExitStatus inspect(const Flags& flags, const TargetArguments& arguments);
ExitStatus source(const Flags& flags, const TargetArguments& arguments);
ExitStatus infer(const Flags& flags, const InferArguments& arguments);
ExitStatus check(const Flags& flags, const CheckArguments& arguments);
ExitStatus bench(const Flags& flags, const BenchArguments& arguments);
ExitStatus doctor(const Flags& flags);

}  // namespace kiln::cli
