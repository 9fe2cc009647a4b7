// The least work that a call asks of a GPU, and the time that takes at a card's measured rates.
#pragma once

#include "workloads.hpp"

#include <optional>
#include <string_view>

namespace kiln::cli {

struct Work {
    double flops = 0;
    double bytes = 0;        ///< Of the rows, and of what the optimizer reads and writes.
    double table_loads = 0;  ///< These two count 32-byte sectors, once for each warp that touches them.
    double table_atomics = 0;
};

/// Of inference, or with `trains` of a step, on rows in the order that the workload has them.
Work least_work(const Workload& workload, std::int64_t rows, bool trains);

/// Nothing for a card whose rates are not known.
std::optional<double> floor_seconds(const Work& work, std::string_view device);

}  // namespace kiln::cli
