// A config once it is validated: defaults filled in, parameters laid out.
#pragma once

#include <kiln/config.hpp>

#include "config/training.hpp"
#include "ops/model_graph.hpp"
#include "ops/read_encoding.hpp"

#include <filesystem>
#include <string>
#include <vector>

namespace kiln::detail {

struct Spec : ModelGraph {
    bool has_nodes_key = false;  ///< Its resolved config is a graph, and not in tiny-cuda-nn's format.
    Parts parts = Parts::both;   ///< These three are as in `ConfigOptions`.
    int alignment = 1;
    std::vector<std::string> picked_outputs;
    struct {
        std::string encoding;
        std::string network;
    } sections;  ///< The keys that those two nodes were read from. Empty for one that it lacks.
    StatedConventions stated;
    OptimizerSpec optimizer;
    std::string training_problem;  ///< Why the loss or the optimizer does not suit this model. Empty if they do.
    std::string resolved_json;
    std::vector<std::filesystem::path> files;
};

}  // namespace kiln::detail
