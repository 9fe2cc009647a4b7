// The runs that kiln fit is asked for: each variant of each config, with each seed. All is checked before any trains.
#pragma once

#include "datasets.hpp"

#include <string>
#include <vector>

namespace kiln::cli {

struct FitRun {
    std::string file;  ///< A config or a checkpoint.
    Config config;
    std::vector<std::string> overrides;
    std::vector<std::string> swept;  ///< The overrides that differ between variants.
    std::string variant;             ///< The name without the seed.
    std::string name = {};
    std::uint32_t seed = 0;
    std::size_t number = 0;  ///< From 1.
    std::string save = {};
    std::string render = {};
};

/// With the seeds changing fastest, and the configs slowest.
std::vector<FitRun> plan_runs(const Flags& flags, const FitArguments& arguments, Dataset& data);

}  // namespace kiln::cli
