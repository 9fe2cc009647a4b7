// Where a fused kernel gets the first layer's input. `begin` opens a warp's 32 rows, and `take` hands them out as
// tiles, both at once or one and then the other.
#pragma once

#include "input.cuh"
#include "tape.cuh"

namespace kiln::device {

/// Encodes in place, a lane a row. A short row is read one round ahead, which hides the trip to memory.
template <class Encoding, int Inputs>
class EncodedRows {
public:
    static constexpr int kWidth = Encoding::kWidth;

    KILN_DEVICE EncodedRows(const InferArgs& args, i64 first_row)
        : args_(args), ahead_(args, first_row + lane_index()) {}

    KILN_DEVICE void begin(i64 first_row, i64 next_row, RowStage* stages) {
        PairedSink<kWidth> sink;
        if constexpr (kReadAhead) {
            Encoding::encode(ahead_, 0, sink);
            ahead_ = {args_, next_row + lane_index()};
        } else {
            Encoding::encode(InputRow<true>(args_, first_row + lane_index()), 0, sink);
        }
        stages[threadIdx.x / kWarpSize].to_tiles(sink.pairs, features_);
    }

    template <int Tiles>
    KILN_DEVICE void take(Operand<kWidth> (&tiles)[Tiles], i64 /*first_row*/) {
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
    LoadedRow<kReadAhead ? Inputs : 1> ahead_;
    Operand<kWidth> features_[2];
};

/// Takes what an earlier launch encoded.
template <int Width>
class TapedRows {
public:
    static constexpr int kWidth = Width;

    KILN_DEVICE TapedRows(const InferArgs& args, i64 /*first_row*/) : args_(args) {}

    KILN_DEVICE void begin(i64 /*first_row*/, i64 /*next_row*/, RowStage* /*stages*/) {}

    template <int Tiles>
    KILN_DEVICE void take(Operand<kWidth> (&tiles)[Tiles], i64 first_row) {
        Tape(args_, first_row).load(tiles, args_.input_slot);
    }

private:
    const InferArgs& args_;
};

}  // namespace kiln::device
