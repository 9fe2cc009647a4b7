// What differs between a backward pass and the backward pass of that. This is the first; second_order.cuh has the
// other.
#pragma once

#include "input.cuh"
#include "training/columns.cuh"
#include "training/slopes.cuh"

namespace kiln::device {

struct FirstOrder {
    /// Every this many tiles hold values. Any between them hold tangents.
    static constexpr int kTileStride = 1;

    using Row = InputRow<false>;

    template <class Kind, int Columns, int Tiles, class Element = Stored>
    using Keeper = TileSlopes<Kind, Columns, Tiles, Element>;

    /// One row's gradient of the features, by column.
    struct Gradient {
        const TrainArgs& args;
        int row;

        KILN_DEVICE float operator()(int column) const {
            return row < args.rows ? ptx::load_constant(column_element(args, row, column)) : 0.0F;
        }

        KILN_DEVICE void store(int column, float gradient) const { *column_element(args, row, column) = gradient; }
    };

    /// From the largest gradients that this lane has in each tile.
    template <int Tiles>
    static KILN_DEVICE void choose_units(const OfRows (&largest)[Tiles], Units (&units)[Tiles]) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) units[tile] = units_for<Stored>(largest[tile]);
    }
};

/// The part of a product of a gradient and a feature that counts: in a second-order pass, its tangent.
KILN_DEVICE float objective_of(float product) {
    return product;
}
KILN_DEVICE float objective_of(Dual<1> product) {
    return product.slope[0];
}

}  // namespace kiln::device
