// Activations between launches. They lie in tile order, so that a lane moves its share of a step in one access.
#pragma once

#include "arguments.cuh"
#include "tile.cuh"

namespace kiln::device {

/// Scratch holds whole blocks of rows, so no access needs to check its row.
template <int Columns>
class Scratch {
public:
    KILN_DEVICE explicit Scratch(const InferArgs& args)
        : in_(static_cast<const Share*>(args.scratch_in)), out_(static_cast<Share*>(args.scratch_out)) {}

    /// Reads the first `columns` columns of each tile.
    template <int Width, int Tiles>
    KILN_DEVICE void load(Operand<Width> (&tiles)[Tiles], i64 first_row, int first_column, int columns = Width) const {
        const Share* first = in_ + share_at(first_row, first_column) + lane_index();
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
            for (int step = 0; step < Width / kStepDepth; ++step) {
                if (step * kStepDepth >= columns) break;
                const Share share = ptx::load_constant(first + share_at(tile * kTileRows, step * kStepDepth));
#pragma unroll
                for (int i = 0; i < 4; ++i) tiles[tile].pairs[4 * step + i] = share.at[i];
            }
        }
    }

    template <Activation Kind, class Sum, int Width, int Tiles>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[Tiles], i64 first_row, int first_column) const {
        Share* first = out_ + share_at(first_row, first_column) + lane_index();
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
            const Operand<Width> values = activate_tile<Kind>(sums[tile]);
#pragma unroll
            for (int step = 0; step < Width / kStepDepth; ++step) {
                if (first_column + step * kStepDepth >= Columns) break;
                const StoredPair* pairs = values.pairs + 4 * step;
                first[share_at(tile * kTileRows, step * kStepDepth)] = {{pairs[0], pairs[1], pairs[2], pairs[3]}};
            }
        }
    }

    KILN_DEVICE void store(i64 row, int column, float value) const {
        const auto in_tile = static_cast<int>(row & (kTileRows - 1));
        Share& share = out_[share_at(row, column) + in_tile % 8 * 4 + column % 8 / 2];
        reinterpret_cast<Stored*>(&share.at[column % kStepDepth / 8 * 2 + in_tile / 8])[column % 2] = to_stored(value);
    }

private:
    using Share = Vector<StoredPair, 4>;

    /// Lane 0's share of the step that holds this element.
    static KILN_DEVICE i64 share_at(i64 row, int column) {
        return ((row >> 4) * (Columns / kStepDepth) + column / kStepDepth) * kWarpSize;
    }

    const Share* in_;
    Share* out_;
};

}  // namespace kiln::device
