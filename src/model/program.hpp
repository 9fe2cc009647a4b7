#pragma once

#include <kiln/memory.hpp>

#include "arguments.cuh"
#include "model/engine_state.hpp"
#include "plan/plan.hpp"

#include <span>
#include <vector>

namespace kiln::detail {

/// One call of a plan. Views are checked, and those that a pass does not have are left null.
struct Call {
    ConstView input = {};
    ConstView output = {};
    ConstView signal = {};
    ConstView pdf = {};
    ConstView input_gradient = {};
    device::TrainArgs common = {};  ///< What is the same for every chunk of rows.
    device::ClearArgs clear = {};   ///< Done first, unless its record is null.
    Stream stream = nullptr;
};

/// A plan, loaded. Its calls only launch.
class Program {
public:
    /// `plan` must outlive it.
    Program(const EngineState& engine, const Spec& spec, const Plan& plan);

    [[nodiscard]] bool needs_workspace(const Call& call) const;

    /// `workspace` may be null if the call needs none. A call that is refused has changed nothing.
    void run(const Call& call, const Workspace* workspace) const;

    /// `jobs` is in device memory, and `largest` is the most elements that one of them writes.
    void pack(const device::PackJob* jobs, std::size_t count, std::int64_t largest, Stream stream) const;

private:
    struct LoadedStage {
        cuda::Function function;
        std::int64_t most_blocks;  ///< As many as run at once.
    };

    [[nodiscard]] bool wants_feature_gradient(const Call& call) const;
    void run_stage(std::size_t index, device::TrainArgs args, Stream stream) const;
    void launch_helper(cuda::Function function, std::int64_t elements, std::size_t jobs, void* arguments,
                       Stream stream) const;

    const Plan& plan_;
    const Processor& processor_;
    bool has_tables_;
    std::vector<LoadedStage> stages_;
    std::int64_t wave_ = 1;  ///< The rows that the network's kernels take in one round.
    cuda::Function pack_ = nullptr;
    cuda::Function clear_ = nullptr;
};

}  // namespace kiln::detail
