// fp32 scratch, column by column: where the network hands gradients to the encoding.
#pragma once

#include "tape.cuh"
#include "training/gains.cuh"
#include "training/units.cuh"

namespace kiln::device {

KILN_DEVICE float* column_element(const TrainArgs& args, int row, int column) {
    return static_cast<float*>(args.output.data) + (column * args.output.col_stride + row);
}

/// Scratch holds whole blocks of rows, so only columns are checked.
template <int Columns, bool Add = false, int Width>
KILN_DEVICE void store_columns(const TrainArgs& args, const Tile<FloatPair, Width>& tile, int first_row,
                               int first_column) {
    const int column = first_column + tile.column_of(0);
    const i64 stride = args.output.col_stride;
    float* target = column_element(args, first_row + tile.row_of(0), column);
#pragma unroll
    for (int offset = 0; offset < Width; offset += 8, target += 8 * stride) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const FloatPair pair = tile.pairs[offset / 4 + half];
            float* low = target + 8 * half;
            if (Columns % Width == 0 || column + offset < Columns) *low = Add ? *low + pair.low : pair.low;
            if (Columns % Width == 0 || column + offset + 1 < Columns)
                low[stride] = Add ? low[stride] + pair.high : pair.high;
        }
    }
}

template <int Columns>
KILN_DEVICE Tile<FloatPair, kStepDepth> load_columns(const TrainArgs& args, int first_row, int first_column) {
    Tile<FloatPair, kStepDepth> tile = {};
#pragma unroll
    for (int i = 0; i < tile.kPairs; ++i) {
        const int row = first_row + tile.row_of(i);
        const int column = first_column + tile.column_of(i);
        if (column < Columns) tile.pairs[i].low = *column_element(args, row, column);
        if (column + 1 < Columns) tile.pairs[i].high = *column_element(args, row, column + 1);
    }
    return tile;
}

/// Stores the true values of what has come back through a layer to the features.
template <int Columns, bool Add, class Pair, int Width, int Tiles>
KILN_DEVICE void store_feature_gradient(const TrainArgs& args, const Tape& tape, int layer,
                                        const Tile<Pair, Width> (&gradient)[Tiles], int first_row, int first_column) {
    const float weight = WarpGains(args.gains).from(layer) * args.weight;
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
        const OfRows factors = times(units_in(tape.at(tile, kUnitSlot)).of_rows(), {weight, weight});
        store_columns<Columns, Add>(args, scaled(gradient[tile], factors), first_row + tile * kTileRows, first_column);
    }
}

}  // namespace kiln::device
