// Ends the passes over a trainer's queue.
#pragma once

#include "prelude.cuh"
#include "queue_arguments.cuh"

namespace kiln::device {

/// The rows that fitted are whichever came first, and so no fair sample. If any are missing, there is no step.
KILN_DEVICE void run_empty_queue(const EmptyQueueArgs& args) {
    if (threadIdx.x != 0) return;
    QueueCounts counts = *args.queue.counts;
    u64 dropped = counts.refused;
#pragma unroll
    for (int signal = 0; signal < n_signals; ++signal) {
        const auto capacity = static_cast<u64>(args.queue.lists[signal].capacity);
        if (counts.rows[signal] > capacity) dropped += counts.rows[signal] - capacity;
    }
    bool is_unfit = dropped != 0 || (args.follows_step && args.record->non_finite != 0);
    if (counts.rows[targets] != 0) {
        is_unfit = is_unfit || counts.record.non_finite != 0;
        args.record->loss = counts.record.loss;
    }
    if (dropped != 0) args.record->loss = __uint_as_float(0x7FC00000U);
    if (args.outputs != nullptr && counts.rows[output_gradients] + counts.rows[targets] != 0)
        *args.outputs |= args.added_outputs;
    if (is_unfit) *args.skips_step = 1;
    *args.queue.counts = {{}, 0, counts.dropped + dropped, {}};
}

}  // namespace kiln::device
