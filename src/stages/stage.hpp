// What the kinds of launch have in common. Each is a type with `source(layout)`, which may hide the defaults here.
#pragma once

#include "stages/layout.hpp"

#include <fmt/core.h>

#include <set>
#include <string>
#include <string_view>

namespace kiln::detail {

/// What a call must ask for, for a stage to run.
enum class Purpose {
    always,
    predictions,
    feature_gradient,
    param_gradients,
    input_gradient,
    sorted_gradients,  ///< These two also take enough rows.
    binned_rows,
};

/// The rows of one launch, and how many of its blocks run at once.
struct Chunk {
    std::int64_t rows = 0;
    std::int64_t covered_rows = 0;
    std::int64_t most_blocks = 0;
    bool is_sorted = false;  ///< As in `InferArgs`.
};

struct GridSize {
    std::int64_t across = 1;  ///< With 0, there is nothing to launch.
    std::int64_t down = 1;
    /// How many of the blocks add to the same elements of the networks' gradient. 0 if none adds to it.
    std::int64_t network_copies = 0;
    device::SegmentBlocks segments = {};  ///< For a stage of those.
};

/// Only numbers and kiln's own names go into it, never a config's text.
struct StageSource {
    std::string name;  ///< Says what it does. Stages share a kernel only if all the rest is equal too.
    std::set<std::string> includes = {};
    std::string declarations = {};  ///< They go before the kernel.
    std::string body = {};
    std::string_view arguments = {};      ///< Their type, unless it is the plan's usual one.
    bool awaits_previous_launch = false;  ///< By itself. Otherwise the kernel does so before the body.

    bool finds_instances = false;  ///< By itself. Otherwise the kernel runs the body once for each.
    char row_axis = 'x';           ///< Along which its blocks share out the rows.

    bool operator==(const StageSource&) const = default;

    StageSource& alias(std::string_view alias_name, std::string_view type) {
        body += fmt::format("    using {} = {};\n", alias_name, type);
        return *this;
    }

    /// Passes the arguments to a function of that header.
    template <class... Args>
    StageSource& call(std::string_view header, fmt::format_string<Args...> function, Args&&... args) {
        includes.emplace(header);
        body += fmt::format("    {}(args);\n", fmt::format(function, std::forward<Args>(args)...));
        return *this;
    }
};

struct Stage {
    Purpose purpose = Purpose::always;
    int threads = 0;  ///< A block.
    int team = 0;     ///< The most rows that a team of a block takes in a round.
    int shared_bytes = 0;
    int blocks = 1;  ///< That registers must leave room for on a multiprocessor.

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const {
        return {std::min(divide_up<std::int64_t>(chunk.covered_rows, team), chunk.most_blocks)};
    }

    /// Fills in those that differ from stage to stage.
    static void set_arguments(const PlanLayout& /*layout*/, device::TrainArgs& /*args*/) {}
};

}  // namespace kiln::detail
