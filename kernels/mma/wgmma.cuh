// The MMA of mma_sync.cuh on sm_90a, where four warps act as one and the tensor cores read the weights themselves.
#pragma once

#include "ptx/wgmma.cuh"
#include "tile.cuh"

namespace kiln::device {

template <class SumPair>
struct Wgmma {
    using Sum = SumPair;
    using Wide = Wgmma<FloatPair>;

    template <int First, int Steps, bool Add, int Tiles, int Outputs, int Inputs>
    static KILN_DEVICE void start(Tile<Sum, Outputs> (&sums)[Tiles], Tile<HalfPair, Inputs> (&inputs)[Tiles],
                                  const Half* panel) {
        const u64 descriptor = descriptor_of(panel);
        if constexpr (First == 0) pin(inputs);
        if constexpr (First == 0 && Add) pin(sums);
        ptx::wgmma_fence();
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
            const HalfPair* operand = inputs[tile].pairs + 4 * First;
            add_step<Outputs, Add>(sums[tile].pairs, operand, descriptor);
#pragma unroll
            for (int step = 1; step < Steps; ++step) {
                add_step<Outputs, true>(sums[tile].pairs, operand + 4 * step,
                                        descriptor + static_cast<u64>(step * Outputs) * kUnitsPerColumn);
            }
        }
        ptx::wgmma_commit();
        if constexpr (First != 0) ptx::wgmma_wait<1>();
    }

    template <class Sums>
    static KILN_DEVICE void finish(Sums& sums) {
        ptx::wgmma_wait<0>();
        pin(sums);
    }

    /// Has four results worked out by now, so that the sums they came from are free.
    static KILN_DEVICE void settle(const HalfPair* results) {
        ptx::demand(results);
    }

    /// For MMAs that were started some other way.
    static KILN_DEVICE void finish_all() {
        ptx::wgmma_wait<0>();
    }

    static KILN_DEVICE void publish_weights() {
        ptx::fence_proxy_async();
    }

    /// In units of 16 bytes: the address, then the distance between 8 x 8 blocks along k, and along n.
    static KILN_DEVICE u64 descriptor_of(const void* shared) {
        return ((ptx::shared_address(shared) >> 4) & 0x3FFF) | u64{8} << 16 | u64{16} << 32;
    }

    /// Covers any multiple of 8 columns with the power-of-two shapes, widest first.
    template <int Columns, bool Add, int Shape = 128>
    static KILN_DEVICE void add_step(Sum* sums, const HalfPair* operand, u64 descriptor) {
        if constexpr (Columns >= Shape) {
            ptx::wgmma<Shape, Add>(sums, operand, descriptor);
            add_step<Columns - Shape, Add, Shape>(sums + Shape / 4, operand, descriptor + Shape * kUnitsPerColumn);
        } else if constexpr (Columns > 0) {
            add_step<Columns, Add, Shape / 2>(sums, operand, descriptor);
        }
    }

    template <class Pair, int Columns, int Tiles>
    static KILN_DEVICE void pin(Tile<Pair, Columns> (&tiles)[Tiles]) {
#pragma unroll
        for (int i = 0; i < Tiles * (Columns / 4); ++i) ptx::pin(tiles[i / (Columns / 4)].pairs[i % (Columns / 4)]);
    }

private:
    static constexpr u64 kUnitsPerColumn = kStepDepth * sizeof(Half) / 16;
};

}  // namespace kiln::device
