// The streamed weights of weights.cuh, moved by sm_90's copy engine.
#pragma once

#include "arguments.cuh"
#include "ptx/bulk.cuh"

namespace kiln::device {

/// There is no block barrier, so warpgroups drift apart, and one multiplies while another applies its activation.
template <int Threads, int SlabBytes, int Slabs>
class BulkStreamedWeights {
public:
    static constexpr int kBuffers = kBulkStreamBuffers;
    static constexpr int kSharedBytes = kBuffers * SlabBytes + kBulkBarrierBytes;
    static constexpr int kTeam = Threads;

    KILN_DEVICE explicit BulkStreamedWeights(const Stored* weights) : weights_(weights) {
        if (threadIdx.x != 0) return;
        for (u32 turn = 0; turn < kBuffers; ++turn) {
            ptx::barrier_init(filled(turn), 1);
            ptx::barrier_init(emptied(turn), Threads);
        }
        ptx::publish_barriers();
        for (u32 turn = 0; turn < kAhead; ++turn) fill(turn);
    }

    KILN_DEVICE void open() { __syncthreads(); }
    KILN_DEVICE void rewind() {}

    KILN_DEVICE const Stored* next(int /*elements*/) {
        // The slab before this one may still be in use, but not the one before that.
        if (turn_ >= 2) ptx::barrier_arrive(emptied(turn_ - 2));
        if (threadIdx.x == 0) {
            const u32 ahead = turn_ + kAhead;
            if (ahead >= kBuffers) ptx::barrier_wait(emptied(ahead), ahead / kBuffers - 1);
            fill(ahead);
        }
        __syncwarp();
        ptx::barrier_wait(filled(turn_), turn_ / kBuffers);
        return buffer(turn_++);
    }

    /// A block must outlive the copies into its shared memory.
    KILN_DEVICE void close() {
        if (threadIdx.x != 0) return;
        for (u32 turn = turn_; turn < turn_ + kAhead; ++turn) ptx::barrier_wait(filled(turn), turn / kBuffers);
    }

private:
    static constexpr u32 kAhead = 3;

    static KILN_DEVICE Stored* buffer(u32 turn) {
        return reinterpret_cast<Stored*>(ptx::shared_memory() + turn % kBuffers * SlabBytes);
    }

    static KILN_DEVICE u64* filled(u32 turn) {
        return reinterpret_cast<u64*>(ptx::shared_memory() + kBuffers * SlabBytes) + turn % kBuffers;
    }

    static KILN_DEVICE u64* emptied(u32 turn) { return filled(turn) + kBuffers; }

    KILN_DEVICE void fill(u32 turn) const {
        ptx::copy_bulk(buffer(turn), weights_ + u64{turn % Slabs} * (SlabBytes / sizeof(Stored)), SlabBytes,
                       filled(turn));
    }

    const Stored* weights_;
    u32 turn_ = 0;  ///< The host bounds the rows of a launch, so that this cannot wrap.
};

}  // namespace kiln::device
