// fp32 scratch, column by column: where the network hands gradients to the encoding.
#pragma once

#include "training/seed.cuh"

namespace kiln::device {

KILN_DEVICE float* column_element(const TrainArgs& args, i64 row, int column) {
    return static_cast<float*>(args.output.data) + (column * args.output.col_stride + row);
}

/// Scratch holds whole blocks of rows, so only columns are checked.
template <int Columns, int Width>
KILN_DEVICE void store_columns(const TrainArgs& args, const Tile<FloatPair, Width>& tile, i64 first_row,
                               int first_column) {
    const int column = first_column + tile.column_of(0);
    const i64 stride = args.output.col_stride;
    float* target = column_element(args, first_row + tile.row_of(0), column);
#pragma unroll
    for (int offset = 0; offset < Width; offset += 8, target += 8 * stride) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const FloatPair pair = tile.pairs[offset / 4 + half];
            if (Columns % Width == 0 || column + offset < Columns) target[8 * half] = pair.low;
            if (Columns % Width == 0 || column + offset + 1 < Columns) target[8 * half + stride] = pair.high;
        }
    }
}

/// Turns multiples of each tile's unit into true values.
template <int Columns, class Pair, int Width, int Tiles>
KILN_DEVICE void store_feature_gradient(const TrainArgs& args, const Tape& tape,
                                        const Tile<Pair, Width> (&gradient)[Tiles], i64 first_row, int first_column) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
        const float factor = unit_in(tape.at(tile, kUnitSlot)) * args.weight;
        store_columns<Columns>(args, scaled(gradient[tile], factor), first_row + tile * kTileRows, first_column);
    }
}

}  // namespace kiln::device
