#pragma once

#include <kiln/memory.hpp>

#include "model/engine_state.hpp"
#include "plan/plan.hpp"
#include "plan/scratch.hpp"

#include <memory>
#include <vector>

namespace kiln::detail {

/// A plan, loaded, with the working copy that its kernels read. Its calls only launch.
class Program {
public:
    /// `spec` and `plan` must outlive it.
    Program(const EngineState& engine, const Spec& spec, const Plan& plan);

    /// Fills the working copy from the flat vector.
    void pack(const float* params, Stream stream) const;

    /// The views are checked. `workspace` may be null if the plan needs no scratch.
    void infer(const ConstView& input, const ConstView& output, float max_level, const Workspace* workspace,
               Stream stream) const;

private:
    struct LoadedStage {
        cuda::Function function;
        std::int64_t most_blocks;  ///< As many as run at once: they are persistent.
    };

    template <class Arguments>
    void launch(cuda::Function function, std::int64_t blocks, int threads, int shared_bytes, Stream stream,
                Arguments arguments) const;

    const Spec& spec_;
    const Plan& plan_;
    const Processor& processor_;
    ScratchLayout scratch_;
    std::vector<LoadedStage> stages_;
    cuda::Function pack_ = nullptr;
    std::shared_ptr<void> working_copy_;
};

}  // namespace kiln::detail
