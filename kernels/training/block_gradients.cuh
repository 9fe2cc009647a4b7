// Weight gradients of a small network, which stay in a block's registers until its last row is done.
#pragma once

#include "training/outer_product.cuh"

namespace kiln::device {

/// For a layer whose weight gradient a later launch sums from the tape.
struct NoGradient {
    template <class Pass>
    KILN_DEVICE void add(const Pass& /*pass*/, const TapedMatrix& /*matrix*/) {}

    template <class Pass>
    KILN_DEVICE void flush(const Pass& /*pass*/, const TapedMatrix& /*matrix*/) {}
};

/// A crew of `CrewDown` by `CrewAcross` warps covers the matrix, and sums over the rows of its own members.
template <int Down, int Across, int CrewDown, int CrewAcross, int BiasStride, bool ByWarpgroup>
class BlockGradient {
public:
    template <class Pass>
    KILN_DEVICE void add(const Pass& pass, const TapedMatrix& matrix) {
        if constexpr (ByWarpgroup) ptx::fence_proxy_async();
        __syncthreads();
        const int down = (matrix.outputs + 15) / 16 - first_down(pass.warp);
        const int across = (matrix.inputs + 15) / 16 - first_across(pass.warp);
        if (pass.args.gradients == nullptr || (down <= 0 && !ByWarpgroup) || across <= 0) return;
        constexpr int kRecordPairs = Pass::kTileSlots * kWarpSize;
        StoredPair* first = Pass::shared_tape() + pass.warp / kCrew * kCrew * Pass::kTiles * kRecordPairs;
        patch_.template add<kCrew * Pass::kTiles>(
            first + kUnitSlot * kWarpSize,
            first + (matrix.gradient_slot + (down > 0 ? 4 * first_down(pass.warp) : 0)) * kWarpSize,
            first + (matrix.input_slot + 4 * first_across(pass.warp)) * kWarpSize, kRecordPairs, down, across);
    }

    /// Crews pool their sums in shared memory first, because every block adds to the same few addresses.
    template <class Pass>
    KILN_DEVICE void flush(const Pass& pass, const TapedMatrix& matrix) {
        constexpr int kPairs = Patch::Sums::kPairs;
        patch_.leave_units();
        if constexpr (kCrew < Pass::kWarps) {
            auto* pool = reinterpret_cast<FloatPair*>(Pass::shared_tape()) + threadIdx.x;
            __syncthreads();
#pragma unroll
            for (int i = 0; i < Down * kPairs; ++i) {
                pool[i * Pass::kWarps * kWarpSize] = patch_.sums[i / kPairs].pairs[i % kPairs];
            }
            __syncthreads();
            if (pass.warp >= kCrew) return;
#pragma unroll 1
            for (int other = kCrew; other < Pass::kWarps; other += kCrew) {
#pragma unroll
                for (int i = 0; i < Down * kPairs; ++i) {
                    const FloatPair theirs = pool[(i * Pass::kWarps + other) * kWarpSize];
                    FloatPair& mine = patch_.sums[i / kPairs].pairs[i % kPairs];
                    mine = {mine.low + theirs.low, mine.high + theirs.high};
                }
            }
        }
        patch_.flush(pass.args, matrix, 16 * first_down(pass.warp), 16 * first_across(pass.warp), blockIdx.x);
    }

private:
    using Patch = GradientPatch<Down, Across, BiasStride, ByWarpgroup>;
    static constexpr int kCrew = CrewDown * CrewAcross;

    static KILN_DEVICE int first_down(int warp) {
        return warp % CrewDown * Down;
    }
    static KILN_DEVICE int first_across(int warp) {
        return warp / CrewDown % CrewAcross * Across;
    }

    Patch patch_;
};

}  // namespace kiln::device
