// What kiln bench times: a config, and points of some distribution.
#pragma once

#include "commands.hpp"
#include "console.hpp"

#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace kiln::cli {

enum class Points {
    uniform,  ///< Random in the unit cube.
    rays,     ///< Runs of 32 close points along a line, as a ray marcher makes them.
};

struct Workload {
    std::string name;
    Config config;
    Points points = Points::uniform;
    bool has_sorted_indices = false;
};

/// Every variant of the configs and of the workloads file's entries. Their names are distinct.
std::vector<Workload> load_workloads(const Flags& flags, const BenchArguments& arguments);

/// Reads a workloads or baseline file.
Json read_json(const std::string& file);

/// Dense rows of input. A column that is an index gets valid ones.
std::vector<float> make_points(const Workload& workload, std::int64_t rows, std::mt19937& random);

/// A smooth function of the points, with noise that keeps the gradients alive.
std::vector<float> make_targets(const Config& config, const std::vector<float>& points, std::mt19937& random);

/// Parameters of ordinary size. Freshly initialised grids are so near zero that they would hide a wrong lookup.
std::vector<float> make_params(const Json& inspection, std::mt19937& random);

}  // namespace kiln::cli
