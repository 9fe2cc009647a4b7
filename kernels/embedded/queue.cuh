// Training from a user's kernel: a row waits in the trainer's queue for the batch kernels.
#pragma once

#include "embedded/function.cuh"
#include "queue_arguments.cuh"

namespace kiln::device {

/// Gives each active lane the next place of its counter, with one atomic for all the lanes that share it.
KILN_DEVICE u64 places_for_warp(u64* count, bool active) {
    const u32 lanes_before = (1U << lane_index()) - 1;
    u64 place = 0;
#pragma unroll 1
    for (u32 waiting = __ballot_sync(kAllLanes, active); waiting != 0;) {
        const int leader = __ffs(static_cast<int>(waiting)) - 1;
        const bool is_mine = pointer_from_lane(count, leader) == count && active;
        const u32 sharing = __ballot_sync(kAllLanes, is_mine);
        const u64 taken = lane_index() == leader ? atomicAdd(count, static_cast<u64>(__popc(sharing))) : 0;
        const u32 first = __shfl_sync(kAllLanes, taken >> 32 != 0 ? ~0U : static_cast<u32>(taken), leader);
        if (is_mine) place = u64{first} + __popc(sharing & lanes_before);
        waiting &= ~sharing;
    }
    return place;
}

template <int Columns>
KILN_DEVICE void put_row(const QueueMatrix& matrix, i64 row, const float (&values)[Columns]) {
    float* first = matrix.data + row * matrix.row_stride;
#pragma unroll
    for (int i = 0; i < Columns; ++i) first[i64{i} * matrix.col_stride] = values[i];
}

/// Returns false for an active row that is dropped.
template <class Model, Caller By, Signal Kind, class Params, int Inputs, int Outputs>
KILN_DEVICE bool queue_row(const Params& params, const float (&input)[Inputs], const float (&signal)[Outputs],
                           bool active) {
    struct {
        EmbeddedArgs model;
        QueueArgs queue;
    } args;
    static_assert(sizeof params == sizeof args);
    memcpy(static_cast<void*>(&args), &params, sizeof args);
    QueueCounts* counts = args.queue.counts;
    const bool has_queue = active && counts != nullptr;
    const bool fits_model = has_queue && args.model.layout == Model::kLayout && args.queue.takes_rows != 0;
    if (has_queue && !fits_model) atomicAdd(&counts->refused, u64{1});

    u64 place = 0;
    if constexpr (By == Caller::warp) {
        place = places_for_warp(fits_model ? &counts->rows[Kind] : nullptr, fits_model);
    } else if (fits_model) {
        place = atomicAdd(&counts->rows[Kind], u64{1});
    }
    const RowList& list = args.queue.lists[Kind];
    if (!fits_model || place >= static_cast<u64>(list.capacity)) return !active;
    put_row(list.inputs, static_cast<i64>(place), input);
    put_row(list.signals, static_cast<i64>(place), signal);
    return true;
}

}  // namespace kiln::device
