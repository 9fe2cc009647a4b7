// Sixteen rows of a matrix, spread over the registers of a warp.
#pragma once

#include "activations.cuh"
#include "ptx/memory.cuh"

namespace kiln::device {

/// Pair i of lane 4g + t holds row g + 8 * (i % 2), columns 8 * (i / 2) + 2t and the next.
///
/// Tensor cores use this layout both for their sums and for their left operand, so one layer's result becomes the next
/// one's input without leaving its registers.
template <class Pair, int Columns>
struct Tile {
    static constexpr int kPairs = Columns / 4;

    Pair pairs[kPairs];

    static KILN_DEVICE int row_of(int pair) { return lane_index() / 4 + 8 * (pair % 2); }
    static KILN_DEVICE int column_of(int pair) { return 8 * (pair / 2) + 2 * (lane_index() % 4); }
};

template <int Columns, class Element = Stored>
using Operand = Tile<PairOf<Element>, Columns>;

template <class Kind, class Element = Stored, class Sum, int Columns>
KILN_DEVICE Operand<Columns, Element> activate_tile(const Tile<Sum, Columns>& sums) {
    Operand<Columns, Element> result;
#pragma unroll
    for (int i = 0; i < sums.kPairs; ++i) result.pairs[i] = activate_and_store<Kind, Element>(sums.pairs[i]);
    return result;
}

/// The same in fp32, for results.
template <class Kind, class Element, class Sum, int Columns, int Tiles>
KILN_DEVICE void activate_tiles(const Tile<Sum, Columns> (&sums)[Tiles], Tile<FloatPair, Columns> (&values)[Tiles]) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
        for (int i = 0; i < Columns / 4; ++i) values[tile].pairs[i] = activate_pair<Kind, Element>(sums[tile].pairs[i]);
    }
}

template <class Values, int Tiles>
KILN_DEVICE void add_tiles(Values (&sums)[Tiles], const Values (&terms)[Tiles]) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
        for (int i = 0; i < Values::kPairs; ++i) sums[tile].pairs[i] = plus(sums[tile].pairs[i], terms[tile].pairs[i]);
    }
}

/// Collects the row that a lane encodes.
template <int Columns, class Pair = StoredPair>
struct PairedSink {
    Pair pairs[Columns / 2];
    float low = 0;

    KILN_DEVICE void put(int column, float value) {
        if (column % 2 == 0) {
            low = value;
        } else {
            pairs[column / 2] = to_stored<typename Pair::Element>(FloatPair{low, value});
        }
    }

    KILN_DEVICE void put_pair(int even_column, Pair pair) { pairs[even_column / 2] = pair; }
};

/// Which of a warp's 32 rows a lane encodes. Even lanes take the first 16 and odd lanes the rest, so a grid lookup that
/// two lanes share serves a run of neighbouring rows, and those touch few cache lines. Swapping the odd lanes' rows in
/// fours keeps them out of the even lanes' banks in a `RowStage`.
KILN_DEVICE int row_of_lane() {
    return lane_index() >> 1 ^ (lane_index() & 1) * (16 + 4);
}

/// A warp's own buffer in shared memory, through which rows held by single lanes become tiles.
struct RowStage {
    Vector<StoredPair, 4> eighths[2][kWarpSize];

    /// Each lane gives its `row_of_lane`, and the warp gets rows 0 to 15 and rows 16 to 31.
    template <int Columns>
    KILN_DEVICE void to_tiles(const StoredPair (&row)[Columns / 2], Operand<Columns> (&tiles)[2]) {
        const int lane = lane_index();
#pragma unroll
        for (int step = 0; step < Columns / kStepDepth; ++step) {
            const StoredPair* mine = row + 8 * step;
            eighths[0][row_of_lane()] = {{mine[0], mine[1], mine[2], mine[3]}};
            eighths[1][row_of_lane()] = {{mine[4], mine[5], mine[6], mine[7]}};
            __syncwarp();
#pragma unroll
            for (int tile = 0; tile < 2; ++tile) {
                StoredPair* pairs = tiles[tile].pairs + 4 * step;
#if KILN_16_BITS
                ptx::ldmatrix<4>(pairs,
                                 ptx::shared_address(&eighths[lane / kTileRows][tile * kTileRows + lane % kTileRows]));
#else
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    pairs[i] = eighths[i / 2][tile * kTileRows + Operand<Columns>::row_of(i)].at[lane % 4];
                }
#endif
            }
            __syncwarp();
        }
    }
};

}  // namespace kiln::device
