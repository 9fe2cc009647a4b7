// The MMA of mma_sync.cuh in true fp32, which no tensor core offers.
#pragma once

#include "tile.cuh"

namespace kiln::device {

struct Fma {
    using Sum = FloatPair;
    using Wide = Fma;

    template <int First, int Steps, bool Add, int Tiles, int Outputs, int Inputs>
    static KILN_DEVICE void start(Tile<Sum, Outputs> (&sums)[Tiles], Operand<Inputs, float> (&inputs)[Tiles],
                                  const float* panel) {
        if constexpr (!Add) {
#pragma unroll
            for (int tile = 0; tile < Tiles; ++tile) sums[tile] = {};
        }
        // A row's inputs are spread over four lanes, which take turns to share theirs.
#pragma unroll 1
        for (int owner = 0; owner < 4; ++owner) {
            const auto* weights = reinterpret_cast<const FloatPair*>(panel) + 8 * (lane_index() % 4) + owner;
#pragma unroll
            for (int eighth = 0; eighth < 2 * Steps; ++eighth) {
                FloatPair shared[2 * Tiles];
#pragma unroll
                for (int i = 0; i < 2 * Tiles; ++i) {
                    const FloatPair mine = inputs[i / 2].pairs[4 * First + 2 * eighth + i % 2];
                    shared[i] = {__shfl_sync(kAllLanes, mine.low, owner, 4),
                                 __shfl_sync(kAllLanes, mine.high, owner, 4)};
                }
#pragma unroll
                for (int column = 0; column < Outputs; column += 8) {
                    const int block = (eighth / 2 * Outputs + column) * 8 + eighth % 2 * 32;
                    const FloatPair low = weights[block];
                    const FloatPair high = weights[block + 4];
#pragma unroll
                    for (int i = 0; i < 2 * Tiles; ++i) {
                        FloatPair& sum = sums[i / 2].pairs[column / 4 + i % 2];
                        sum.low = fmaf(shared[i].high, low.high, fmaf(shared[i].low, low.low, sum.low));
                        sum.high = fmaf(shared[i].high, high.high, fmaf(shared[i].low, high.low, sum.high));
                    }
                }
            }
        }
    }

    template <class Sums>
    static KILN_DEVICE void finish(Sums& /*sums*/) {}

    static KILN_DEVICE void publish_weights() {}
};

}  // namespace kiln::device
