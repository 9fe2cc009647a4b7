// The streamed weights of weights.cuh, moved by sm_90's copy engine.
#pragma once

#include "arguments.cuh"
#include "ptx/bulk.cuh"

namespace kiln::device {

/// There is no block barrier, so warpgroups drift apart, and one multiplies while another applies its activation.
template <int Threads, int PanelBytes, int Panels>
class BulkStreamedWeights {
public:
    using Element = Stored;

    static constexpr int kBuffers = kBulkStreamBuffers;
    static constexpr int kSharedBytes = kBuffers * PanelBytes + kBulkBarrierBytes;
    static constexpr int kTeam = Threads;

    KILN_DEVICE explicit BulkStreamedWeights(const Stored* weights) : weights_(weights) {
        if (threadIdx.x != 0) return;
        for (u32 position = 0; position < kBuffers; ++position) {
            ptx::barrier_init(filled(position), 1);
            ptx::barrier_init(emptied(position), Threads);
        }
        ptx::publish_barriers();
        for (u32 position = 0; position < kAhead; ++position) fill(position);
    }

    KILN_DEVICE void open() { __syncthreads(); }
    KILN_DEVICE void rewind() {}

    KILN_DEVICE const Stored* next(int /*elements*/) {
        // The panel before this one may still be in use, but not the one before that.
        if (position_ >= 2) ptx::barrier_arrive(emptied(position_ - 2));
        if (threadIdx.x == 0) {
            const u32 ahead = position_ + kAhead;
            if (ahead >= kBuffers) ptx::barrier_wait(emptied(ahead), ahead / kBuffers - 1);
            fill(ahead);
        }
        __syncwarp();
        ptx::barrier_wait(filled(position_), position_ / kBuffers);
        return buffer(position_++);
    }

    /// A block must outlive the copies into its shared memory.
    KILN_DEVICE void close() {
        if (threadIdx.x != 0) return;
        for (u32 position = position_; position < position_ + kAhead; ++position)
            ptx::barrier_wait(filled(position), position / kBuffers);
    }

private:
    static constexpr u32 kAhead = 3;

    static KILN_DEVICE Stored* buffer(u32 position) {
        return reinterpret_cast<Stored*>(ptx::shared_memory() + position % kBuffers * PanelBytes);
    }

    static KILN_DEVICE u64* filled(u32 position) {
        return reinterpret_cast<u64*>(ptx::shared_memory() + kBuffers * PanelBytes) + position % kBuffers;
    }

    static KILN_DEVICE u64* emptied(u32 position) { return filled(position) + kBuffers; }

    KILN_DEVICE void fill(u32 position) const {
        ptx::copy_bulk(buffer(position), weights_ + u64{position % Panels} * (PanelBytes / sizeof(Stored)), PanelBytes,
                       filled(position));
    }

    const Stored* weights_;
    u32 position_ = 0;  ///< The host bounds the rows of a launch, so that this cannot wrap.
};

}  // namespace kiln::device
