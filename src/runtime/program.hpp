#pragma once

#include "runtime/backend.hpp"
#include "schedule/schedule.hpp"
#include "stages/scratch.hpp"

#include "instances/directory.cuh"

#include <span>
#include <vector>

namespace kiln::detail {

/// Moves what is given row by row, other than the views, on to a later chunk.
inline void skip_rows(device::TrainArgs& args, std::int64_t rows) {
    args.first_row += rows;
    if (args.row_max_level != nullptr) args.row_max_level += rows;
    if (args.row_weights != nullptr) args.row_weights += rows;
}

/// A plan, loaded. Its calls only launch.
class Program {
public:
    /// The plan and the processor must outlive it.
    Program(const Processor& processor, const Plan& plan, const Kernels& kernels);

    /// For a deterministic model: the most copies of the networks' gradient that a call adds to.
    [[nodiscard]] std::int64_t most_network_copies() const;

    /// `workspace` has at least the `least_bytes` of the scratch that the call needs. `args` comes with what is the
    /// same for every chunk, and is used up.
    void run(const ByRole<View>& views, device::SegmentArgs& args, std::span<char> workspace, Stream stream) const;
    /// The same for rows that are sorted by instance, and take at most `instances.n_places` places.
    void run(const ByRole<View>& views, device::SegmentArgs& args, device::InstanceArgs instances,
             std::span<char> workspace, Stream stream) const;

private:
    struct LoadedStage {
        cuda::Function function;
        std::int64_t most_blocks;  ///< As many as run at once.
    };

    void place_scratch(device::TrainArgs& args, const ScratchLayout& scratch, char* start, std::int64_t chunk) const;
    /// Gives the arguments their scratch, and returns how many of so many rows go through it at once.
    std::int64_t open(device::TrainArgs& args, bool feature_gradient, std::span<char> workspace,
                      std::int64_t rows) const;
    [[nodiscard]] bool needs_feature_gradient(const ByRole<View>& views, const device::TrainArgs& args) const;
    void set_views(device::TrainArgs& args, const ByRole<View>& views, std::int64_t first_row) const;
    /// `rows` size the launches.
    void run_chunk(device::SegmentArgs& args, device::InstanceArgs* instances, int rows, bool feature_gradient,
                   Stream stream) const;

    const Processor& processor_;
    const Plan& plan_;
    bool trains_tables_;
    ScratchLayout scratch_;
    ScratchLayout lean_scratch_;  ///< For calls that want no gradient of the features.
    std::vector<LoadedStage> stages_;
    std::int64_t wave_ = 1;  ///< The rows that the network's kernels take in one round.
};

}  // namespace kiln::detail
