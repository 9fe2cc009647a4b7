// Where a fused kernel gets the first layer's input. `begin` opens a warp's 32 rows, and `take` hands them out as
// tiles, both at once or one and then the other.
#pragma once

#include "input.cuh"
#include "tape.cuh"
#include "view_tiles.cuh"

namespace kiln::device {

/// Encodes in place, a lane a row. A short row is read one round ahead, which hides the trip to memory.
///
/// Rows may be binned by a position of `BinnedDims`, if that is not 0.
template <class Encoding, int Inputs, int BinnedDims = 0>
class EncodedRows {
public:
    static constexpr int kWidth = Encoding::kWidth;

    KILN_DEVICE EncodedRows(const InferArgs& args, int first_row)
        : args_(args),
          order_(BinnedDims != 0 ? RowOrder(args) : RowOrder()),
          ahead_(args, first_row + row_of_lane(), order_) {}

    [[nodiscard]] KILN_DEVICE const RowOrder& order() const { return order_; }

    KILN_DEVICE void begin(int first_row, int next_row, RowStage* stages) {
        PairedSink<kWidth> sink;
        if constexpr (kReadAhead) {
            Encoding::encode(ahead_, 0, sink);
            ahead_ = {args_, next_row + row_of_lane(), order_};
        } else {
            Encoding::encode(InputRow<true>(args_, first_row + row_of_lane(), order_), 0, sink);
        }
        stages[threadIdx.x / kWarpSize].to_tiles(sink.pairs, features_);
    }

    template <int Tiles>
    KILN_DEVICE void take(Operand<kWidth> (&tiles)[Tiles], int /*first_row*/) {
        tiles[0] = features_[0];
        if constexpr (Tiles == 2) {
            tiles[1] = features_[1];
        } else {
            features_[0] = features_[1];
        }
    }

private:
    static constexpr bool kReadAhead = Inputs <= 32;

    const InferArgs& args_;
    RowOrder order_;
    LoadedRow<kReadAhead ? Inputs : 1, Inputs == BinnedDims> ahead_;
    Operand<kWidth> features_[2];
};

/// Reads a long row with no encoding but `Features` on each value, straight into tiles. Lanes share each cache line.
template <class Features, int Inputs>
class DirectRows {
public:
    static constexpr int kWidth = (Inputs + 15) / 16 * 16;

    KILN_DEVICE DirectRows(const InferArgs& args, int /*first_row*/) : args_(args) {}

    KILN_DEVICE void begin(int /*first_row*/, int /*next_row*/, RowStage* /*stages*/) {}

    template <int Tiles>
    KILN_DEVICE void take(Operand<kWidth> (&tiles)[Tiles], int first_row) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
            if (args_.input.is_short) {
                read<Short>(tiles[tile], first_row + tile * kTileRows);
            } else if (Inputs % 2 == 0 && args_.input.row_alignment >= 8) {
                read<FloatPair>(tiles[tile], first_row + tile * kTileRows);
            } else {
                read<float>(tiles[tile], first_row + tile * kTileRows);
            }
        }
    }

private:
    template <class T>
    KILN_DEVICE void read(Operand<kWidth>& tile, int first_row) const {
        using Views = ViewTiles<Inputs>;
        Tile<FloatPair, kWidth> values;
        if constexpr (kSame<T, FloatPair>) {
            values = Views::template read_pairs<kWidth>(args_.input, args_.rows, first_row);
        } else {
            values = Views::template read_as<T, kWidth>(args_.input, args_.rows, first_row, 0);
        }
#pragma unroll
        for (int i = 0; i < tile.kPairs; ++i) {
            const int column = i / 2 * 8 + 8 <= Inputs ? 0 : tile.column_of(i);
            // Given constants here, ptxas 13.0 sets a register only after stmatrix has read it. The mask is 0.
            const float one =
                __uint_as_float(__float_as_uint(1) | (__float_as_uint(values.pairs[i % 2].low) & args_.rows >> 31));
            tile.pairs[i] = to_stored(FloatPair{column < Inputs ? Features::of(values.pairs[i].low) : one,
                                                column + 1 < Inputs ? Features::of(values.pairs[i].high) : one});
        }
    }

    const InferArgs& args_;
};

/// Takes what an earlier launch encoded.
template <int Width>
class TapedRows {
public:
    static constexpr int kWidth = Width;

    KILN_DEVICE TapedRows(const InferArgs& args, int /*first_row*/) : args_(args) {}

    KILN_DEVICE void begin(int /*first_row*/, int /*next_row*/, RowStage* /*stages*/) {}

    template <int Tiles>
    KILN_DEVICE void take(Operand<kWidth> (&tiles)[Tiles], int first_row) {
        Tape(args_, first_row).load(tiles, args_.input_slot);
    }

private:
    const InferArgs& args_;
};

}  // namespace kiln::device
