// Where a block finds its weights. Layers ask for them in order, a panel at a time, and start over with each tile.
#pragma once

#include "arguments.cuh"
#include "ptx/memory.cuh"

namespace kiln::device {

template <int Threads, int Bytes>
KILN_DEVICE void start_copy_to_shared(Stored* shared, const Stored* global) {
    constexpr int kPiece = 16 / sizeof(Stored);
    // Unrolled, this costs a register for each piece of each buffer, which a wide layer cannot spare.
#pragma unroll 1
    for (int piece = static_cast<int>(threadIdx.x); piece < Bytes / 16; piece += Threads) {
        ptx::copy_async(shared + piece * kPiece, global + piece * kPiece);
    }
    ptx::commit_copies();
}

/// All of them stay in shared memory, so warps never wait for each other again.
template <class Mma, int Threads, int Bytes>
class ResidentWeights {
public:
    using Element = Stored;

    static constexpr int kSharedBytes = Bytes;

    /// The threads that must take their rows together: a warpgroup, for wgmma's sake.
    static constexpr int kTeam = 128;

    KILN_DEVICE explicit ResidentWeights(const Stored* weights) {
        start_copy_to_shared<Threads, Bytes>(reinterpret_cast<Stored*>(ptx::shared_memory()), weights);
    }

    KILN_DEVICE void open() {
        ptx::wait_for_copies<0>();
        Mma::publish_weights();
        __syncthreads();
    }

    KILN_DEVICE void rewind() { position_ = 0; }

    KILN_DEVICE const Stored* next(int elements) {
        position_ += elements;
        return reinterpret_cast<const Stored*>(ptx::shared_memory()) + (position_ - elements);
    }

    KILN_DEVICE void close() {}

private:
    int position_ = 0;
};

/// They pass through a ring of four buffers: one is in use, one may still be, and two are being filled.
template <class Mma, int Threads, int PanelBytes, int Panels>
class StreamedWeights {
public:
    using Element = Stored;

    static constexpr int kBuffers = kStreamBuffers;
    static constexpr int kSharedBytes = kBuffers * PanelBytes;
    static constexpr int kTeam = Threads;

    KILN_DEVICE explicit StreamedWeights(const Stored* weights) : weights_(weights) {
        for (int i = 0; i < kAhead; ++i) fill(i);
    }

    KILN_DEVICE void open() {}
    KILN_DEVICE void rewind() {}

    KILN_DEVICE const Stored* next(int /*elements*/) {
        ptx::wait_for_copies<kAhead - 1>();
        Mma::publish_weights();
        __syncthreads();
        fill(position_ + kAhead);
        return buffer(position_++);
    }

    KILN_DEVICE void close() { ptx::wait_for_copies<0>(); }

private:
    static constexpr int kAhead = kBuffers - 2;
    static constexpr int kPanelElements = PanelBytes / sizeof(Stored);

    static KILN_DEVICE Stored* buffer(u32 position) {
        return reinterpret_cast<Stored*>(ptx::shared_memory()) + position % kBuffers * kPanelElements;
    }

    KILN_DEVICE void fill(u32 position) {
        start_copy_to_shared<Threads, PanelBytes>(buffer(position), weights_ + i64{panel_} * kPanelElements);
        panel_ = panel_ + 1 == Panels ? 0 : panel_ + 1;
    }

    const Stored* weights_;
    u32 position_ = 0;
    int panel_ = 0;
};

}  // namespace kiln::device
