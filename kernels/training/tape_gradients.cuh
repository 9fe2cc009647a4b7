// Weight gradients of a network of any size, from the tape in global memory: every layer in one launch.
#pragma once

#include "training/gains.cuh"
#include "training/outer_product.cuh"
#include "training/record.cuh"

namespace kiln::device {

/// Takes a subtile straight to the flat gradient.
struct MatrixSums {
    NetworkSums network;
    const TapedMatrix& matrix;

    KILN_DEVICE void put(int output, int input, FloatPair pair) {
        if (output >= matrix.outputs || input >= matrix.inputs) return;
        const i64 param = matrix.first_param + (output * matrix.inputs + input);
        if (matrix.inputs % 2 == 0 && matrix.first_param % 2 == 0) {
            network.add<2>(param, {pair.low, pair.high});
        } else {
            network.add<1>(param, {pair.low});
            if (input + 1 < matrix.inputs) network.add<1>(param + 1, {pair.high});
        }
    }

    KILN_DEVICE void put_bias(int output, float sum) {
        if (output < matrix.outputs) network.add<1>(matrix.first_bias + output, {sum});
    }
};

/// A block sums a square of one matrix over a run of rows, which pass through a ring in shared memory.
template <int BiasStride>
class TapeGradient {
public:
    static constexpr int kThreads = 256;
    static constexpr int kSide = kGradientSquare;

    KILN_DEVICE TapeGradient(const TrainArgs& args, const TapedMatrix& matrix, int first_output, int first_input)
        : args_(args),
          matrix_(matrix),
          first_output_(first_output),
          first_input_(first_input),
          blocks_down_(blocks_in_square(matrix.outputs - first_output)),
          blocks_across_(blocks_in_square(matrix.inputs - first_input)) {}

    KILN_DEVICE void run() {
        const auto rounds = args_.covered_rows / (kTileRows * kTilesPerRound);
        const auto [block, blocks] = share_of_rows(blockIdx.y, gridDim.y);
        const auto first = static_cast<int>(i64{rounds} * block / blocks);
        const auto last = static_cast<int>(i64{rounds} * (block + 1) / blocks);
        const int warp = warp_index();
        const int down = warp % 4 * 2;
        const int across = warp / 4 * 4;

        WarpSubtile<2, 4, BiasStride> subtile;
        RunningUnit unit;
        const WarpGains gains(args_.gains);
        for (int round = first; round < first + kBuffers - 1; ++round) fill(round, last);
        for (int round = first; round < last; ++round) {
            ptx::wait_for_copies<kBuffers - 2>();
            __syncthreads();
            fill(round + kBuffers - 1, last);
            if (down >= blocks_down_ || across >= blocks_across_) continue;
            StoredPair* records = buffer(round);
            StoredPair* units = records + 2 * kSidePairs;
            const float shrink = unit.meet(
                fmaxf(units_in(units).of_tile(), units_in(units + (kTilesPerRound - 1) * kRecordPairs).of_tile()));
            if (shrink != 1) subtile.scale(shrink);
#pragma unroll
            for (int tile = 0; tile < kTilesPerRound; ++tile) {
                const StoredPair* record = records + tile * kRecordPairs;
                subtile.template add_tile<true>(
                    record + 4 * down * kWarpSize, record + kSidePairs + 4 * across * kWarpSize,
                    16 * (blocks_down_ - down), 16 * (blocks_across_ - across), round * kTilesPerRound + tile,
                    shares_of(units + tile * kRecordPairs, unit));
            }
        }
        ptx::wait_for_copies<0>();
        subtile.scale(unit.value * gains.from(matrix_.layer + 1));
        MatrixSums sums{{args_, blockIdx.y}, matrix_};
        subtile.hand_over(sums, first_output_ + 16 * down, first_input_ + 16 * across);
        sums.network.finish();
    }

private:
    static constexpr int kBuffers = kTapeRingBuffers;
    static constexpr int kTilesPerRound = 4 / sizeof(Stored);
    static constexpr int kSidePairs = kSide / kColumnsPerSlot * kWarpSize;
    static constexpr int kPiecePairs = 16 / sizeof(StoredPair);
    static constexpr int kRecordPairs = 2 * kSidePairs + kWarpSize;  ///< The gradient, the input, the units.

    /// The lanes that hold a row of a tile are not those that need its share of the transposed tile.
    static KILN_DEVICE RowShares shares_of(StoredPair* units, const RunningUnit& unit) {
        const OfRows even = units_in(units + lane_index() % 4 * 8).of_rows();
        const OfRows odd = units_in(units + lane_index() % 4 * 8 + 4).of_rows();
        return {{unit.shares_of({even.low, odd.low}), unit.shares_of({even.high, odd.high})}};
    }

    static KILN_DEVICE int blocks_in_square(int rest) {
        return rest < kSide ? (rest + 15) / 16 : kSide / 16;
    }

    static KILN_DEVICE StoredPair* buffer(int round) {
        return reinterpret_cast<StoredPair*>(ptx::shared_memory()) + round % kBuffers * kTilesPerRound * kRecordPairs;
    }

    KILN_DEVICE void fill(int round, int last) const {
#pragma unroll
        for (int tile = 0; tile < kTilesPerRound && round < last; ++tile) {
            const StoredPair* from = static_cast<const StoredPair*>(args_.tape) +
                                     (i64{round} * kTilesPerRound + tile) * args_.tile_slots * kWarpSize;
            StoredPair* to = buffer(round) + tile * kRecordPairs;
            copy_side(to, from + (matrix_.gradient_slot + first_output_ / kColumnsPerSlot) * kWarpSize, blocks_down_);
            copy_side(to + kSidePairs, from + (matrix_.input_slot + first_input_ / kColumnsPerSlot) * kWarpSize,
                      blocks_across_);
            const int piece = static_cast<int>(threadIdx.x) * kPiecePairs;
            if (piece < kWarpSize) ptx::copy_async(to + 2 * kSidePairs + piece, from + kUnitSlot * kWarpSize + piece);
        }
        ptx::commit_copies();
    }

    static KILN_DEVICE void copy_side(StoredPair* to, const StoredPair* from, int blocks) {
#pragma unroll
        for (int done = 0; done < kSidePairs; done += kThreads * kPiecePairs) {
            const int pair = done + static_cast<int>(threadIdx.x) * kPiecePairs;
            if (pair < blocks * 4 * kWarpSize) ptx::copy_async(to + pair, from + pair);
        }
    }

    const TrainArgs& args_;
    const TapedMatrix& matrix_;
    int first_output_;
    int first_input_;
    int blocks_down_;
    int blocks_across_;
};

/// Neighbouring blocks take the squares of the same rows, so that they share what they read through the cache.
template <int BiasStride, int Count>
KILN_DEVICE void run_tape_gradients(const TrainArgs& args, const TapedMatrix (&matrices)[Count]) {
    constexpr int kSide = TapeGradient<BiasStride>::kSide;
    auto square = static_cast<int>(blockIdx.x);
#pragma unroll 1
    for (int layer = 0; layer < Count; ++layer) {
        const TapedMatrix matrix = matrices[layer];
        const int down = (matrix.outputs + kSide - 1) / kSide;
        const int squares = down * ((matrix.inputs + kSide - 1) / kSide);
        if (square < squares) {
            TapeGradient<BiasStride>(args, matrix, square % down * kSide, square / down * kSide).run();
            return;
        }
        square -= squares;
    }
}

}  // namespace kiln::device
