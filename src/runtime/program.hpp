#pragma once

#include "runtime/backend.hpp"
#include "schedule/schedule.hpp"
#include "stages/scratch.hpp"

#include <span>
#include <vector>

namespace kiln::detail {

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

private:
    struct LoadedStage {
        cuda::Function function;
        std::int64_t most_blocks;  ///< As many as run at once.
    };

    void place_scratch(device::TrainArgs& args, const ScratchLayout& scratch, char* start, std::int64_t chunk) const;
    void run_chunk(device::SegmentArgs& args, bool feature_gradient, Stream stream) const;

    const Processor& processor_;
    const Plan& plan_;
    bool trains_tables_;
    ScratchLayout scratch_;
    ScratchLayout lean_scratch_;  ///< For calls that want no gradient of the features.
    std::vector<LoadedStage> stages_;
    std::int64_t wave_ = 1;  ///< The rows that the network's kernels take in one round.
};

}  // namespace kiln::detail
