// A formula of values that lie in tiles. Each of a row's four lanes takes one of their four rows, whole.
#pragma once

#include "formula.cuh"
#include "tile_rows.cuh"

namespace kiln::device {

/// A warp with one tile works each row out twice.
template <int Tiles>
struct LaneRow {
    /// Among the warp's rows.
    static KILN_DEVICE int number() { return lane_index() % (2 * Tiles) * 8 + lane_index() / 4; }

    template <int Count, int Columns>
    static KILN_DEVICE void take(const Tile<FloatPair, Columns> (&tiles)[Tiles], float (&row)[Count]) {
        const Tile<FloatPair, Columns> both[2] = {tiles[0], tiles[Tiles - 1]};
        tiles_to_row(both, row);
    }

    /// Any further columns are zeros.
    template <int Count, int Columns>
    static KILN_DEVICE void give(const float (&row)[Count], Tile<FloatPair, Columns> (&tiles)[Tiles]) {
        PairedSink<Columns, FloatPair> sink;
#pragma unroll
        for (int i = 0; i < Columns; ++i) sink.put(i, i < Count ? row[i] : 0.0F);
        Tile<FloatPair, Columns> both[2];
        row_to_tiles(sink.pairs, both);
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) tiles[tile] = both[tile];
    }

    template <class Inputs, class Earlier>
    static KILN_DEVICE void join(Earlier& earlier, float (&row)[Inputs::kColumns]) {
        Tile<FloatPair, Inputs::kTileColumns> tiles[Tiles];
        Inputs::join(earlier, tiles);
        take(tiles, row);
    }
};

/// A node of a `FusedGraph`.
template <class Inputs, class Formula>
struct FormulaNode {
    static constexpr int kColumns = (Formula::kWidth + 7) / 8 * 8;

    template <class Mma, class Weights, class Earlier, int Tiles>
    static KILN_DEVICE void evaluate(Weights& /*weights*/, Earlier& earlier,
                                     Tile<FloatPair, kColumns> (&value)[Tiles]) {
        float inputs[Inputs::kColumns];
        float results[Formula::kWidth];
        LaneRow<Tiles>::template join<Inputs>(earlier, inputs);
        Formula::evaluate(inputs, results);
        LaneRow<Tiles>::give(results, value);
    }
};

}  // namespace kiln::device
