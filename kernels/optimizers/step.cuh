// The frame of a step. Each pass works out from the counters whether it is due, and the last one advances them.
#pragma once

#include "optimizers/arguments.cuh"
#include "ptx/launch.cuh"
#include "ptx/memory.cuh"

namespace kiln::device::optimizers {

// Passes over parameters need many loads in flight. Those over matrices need registers.
#if __CUDA_ARCH__ >= 1200 && __CUDACC_VER_MAJOR__ == 12
constexpr int kElementBlocksPerSm = 3;  // With four, that compiler spills in Adam.
#else
constexpr int kElementBlocksPerSm = 4;
#endif
constexpr int kMatrixBlocksPerSm = 2;

/// What this step means for one optimizer.
struct StepState {
    bool is_due;
    float rate_factor;
    i64 step;  ///< Counted from 1.
    Outputs outputs;

    [[nodiscard]] KILN_DEVICE bool rests(const Matrix& matrix) const { return (matrix.outputs & outputs) == 0; }
};

/// The factor with which an ExponentialDecay takes its next step.
KILN_DEVICE float next_rate_factor(const Node& decay) {
    const Settings& settings = decay.settings;
    const float factor = decay.steps == 0 ? 1.0F : decay.rate_factor;
    const bool decays = decay.steps >= settings.decay_start && decay.steps <= settings.decay_end &&
                        (static_cast<u32>(decay.steps) - settings.decay_start) % settings.period == 0;
    return decays ? factor * settings.blend : factor;
}

KILN_DEVICE Outputs earlier_in_batch(const Node& batched) {
    return batched.steps % batched.settings.period != 0 ? batched.batch_outputs : 0;
}

KILN_DEVICE StepState state_of(const StepArgs& step, int node) {
    const Node* nodes = step.nodes;
    StepState state{true, 1.0F, nodes[node].steps + 1, step.outputs != nullptr ? *step.outputs : kEveryOutput};
    for (int above = nodes[node].scheduler; above != kNone; above = nodes[above].scheduler) {
        const Node& scheduler = nodes[above];
        if (scheduler.is_decay) {
            state.rate_factor *= next_rate_factor(scheduler);
        } else if ((scheduler.steps + 1) % scheduler.settings.period != 0) {
            state.is_due = false;
        } else {
            state.outputs |= earlier_in_batch(scheduler);
        }
    }
    return state;
}

/// The last block to get here advances the counters, since by then every block is done reading them.
KILN_DEVICE void close_step(const StepArgs& step, bool is_finite) {
    __syncthreads();
    if (threadIdx.x != 0) return;
    Control& control = *step.control;
    const u32 blocks = gridDim.x * gridDim.y;
    if (blocks > 1 && atomicAdd(&control.finished_blocks, 1U) != blocks - 1) return;

    control.finished_blocks = 0;
    control.non_finite = 0;
    atomicAdd(is_finite ? &control.applied : &control.skipped, u64{1});  // An atomic need not wait for a load.
    if (!is_finite) return;
    // Children first: whether they are due depends on their parents' counters.
    for (int i = step.n_nodes - 1; i >= 0; --i) {
        const StepState state = state_of(step, i);
        if (!state.is_due) continue;
        Node& node = step.nodes[i];
        if (node.is_batched) node.batch_outputs = earlier_in_batch(node) | state.outputs;
        if (node.is_decay) node.rate_factor = next_rate_factor(node);
        ++node.steps;
    }
}

/// No launch writes the runs, so the first of them are fetched while the previous one finishes. One thread of
/// each block asks, as the cache serves requests for one address one at a time.
KILN_DEVICE bool await_turn(const StepArgs& step) {
    if (step.runs != nullptr && threadIdx.x == 0) ptx::prefetch_near(step.runs);
    return ptx::await_previous_launch();
}

/// Calls the overload of `apply` that takes `Args`, unless the step is skipped or its optimizer is not due.
template <class Args>
KILN_DEVICE void run_pass(const StepArgs& step, const Args& args) {
    const bool is_finite = *step.non_finite == 0;
    const Settings settings = step.nodes[step.node].settings;
    const StepState state = state_of(step, step.node);
    if (is_finite && state.is_due) apply(step, args, settings, state);
    if (step.closes_step) close_step(step, is_finite);
}

KILN_DEVICE void run_pass(const StepArgs& /*step*/, const SetterArgs& args) {
    if (threadIdx.x == 0) *args.destination = args.settings;
}

}  // namespace kiln::device::optimizers
