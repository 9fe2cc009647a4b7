#pragma once

#include "plan/plan.hpp"
#include "plan/scratch.hpp"
#include "runtime/call.hpp"
#include "runtime/housekeeping.hpp"

#include <memory>
#include <span>
#include <vector>

namespace kiln::detail {

/// A plan, loaded. Its calls only launch.
class Program {
public:
    /// All but `kernels` must outlive it. It is ready once `stream` is done.
    Program(const Backend& backend, const Housekeeping& housekeeping, const Spec& spec, const Plan& plan,
            const Kernels& kernels, Stream stream);

    [[nodiscard]] const ScratchLayout& scratch_for(const Call& call) const;

    /// `workspace` may be empty if the call needs none. A call that is refused has changed nothing.
    void run(const Call& call, std::span<char> workspace) const;

private:
    struct LoadedStage {
        cuda::Function function;
        std::int64_t most_blocks;  ///< As many as run at once.
    };

    void make_partials(const Backend& backend, Stream stream);
    [[nodiscard]] bool wants_feature_gradient(const Call& call) const;
    void run_chunk(const Call& call, device::SegmentArgs args) const;
    void run_stage(std::size_t index, device::SegmentArgs& args, Stream stream) const;

    const Spec& spec_;
    const Plan& plan_;
    const Processor& processor_;
    const Housekeeping& housekeeping_;
    bool has_tables_;
    ScratchLayout scratch_;
    ScratchLayout lean_scratch_;  ///< For calls that want no gradient of the features.
    std::vector<LoadedStage> stages_;
    std::int64_t wave_ = 1;  ///< The rows that the network's kernels take in one round.
    std::shared_ptr<void> partials_memory_;
    device::Partials partials_;
};

}  // namespace kiln::detail
