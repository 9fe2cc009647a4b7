// Tiles times a slab of weights in shared memory, on any tensor core.
//
// Each product offers the same three calls. `start<First, Steps, Add>` begins to add steps First to First + Steps of
// the inputs, times the slab, to the sums (or, without Add, to replace them); when it returns, every earlier start is
// complete. `finish` completes the last one. A thread that wrote weights calls `publish_weights` before the barrier.
#pragma once

#include "ptx/mma.cuh"
#include "tile.cuh"

namespace kiln::device {

template <class SumPair>
struct MmaSync {
    using Sum = SumPair;

    template <int First, int Steps, bool Add, int Tiles, int Outputs, int Inputs>
    static KILN_DEVICE void start(Tile<Sum, Outputs> (&sums)[Tiles], Operand<Inputs> (&inputs)[Tiles],
                                  const Half* slab) {
        if constexpr (!Add) {
#pragma unroll
            for (int tile = 0; tile < Tiles; ++tile) sums[tile] = {};
        }
        const u32 rows_of_four = ptx::base_address(slab + 8 * lane_index());
        const u32 rows_of_two = Outputs % 16 == 0 ? 0 : ptx::base_address(slab + 8 * (lane_index() % 16));
#pragma unroll
        for (int step = 0; step < Steps; ++step) {
#pragma unroll
            for (int column = 0; column < Outputs; column += 16) {
                const auto block = static_cast<u32>((step * Outputs + column) * kStepDepth * sizeof(Half));
                const bool whole = column + 16 <= Outputs;
                HalfPair weights[4];
                if (whole) {
                    ptx::ldmatrix<4>(weights, rows_of_four + block);
                } else {
                    ptx::ldmatrix<2>(weights, rows_of_two + block);
                }
#pragma unroll
                for (int tile = 0; tile < Tiles; ++tile) {
                    const HalfPair* operand = inputs[tile].pairs + 4 * (First + step);
                    add_step(sums[tile].pairs + column / 4, operand, weights);
                    if (whole) add_step(sums[tile].pairs + column / 4 + 2, operand, weights + 2);
                }
            }
        }
    }

    template <class Sums>
    static KILN_DEVICE void finish(Sums& /*sums*/) {}

    static KILN_DEVICE void publish_weights() {}

    /// One block of 16 x 8 sums.
    static KILN_DEVICE void add_step(Sum* sums, const HalfPair* operand, const HalfPair* weights) {
        if constexpr (TCNN_MIN_GPU_ARCH >= 80) {
            ptx::mma<16>(sums, operand, weights);
        } else {
            ptx::mma<8>(sums, operand, weights);
            ptx::mma<8>(sums, operand + 2, weights + 1);
        }
    }
};

}  // namespace kiln::device
