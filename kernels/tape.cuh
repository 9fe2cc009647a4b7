// Activations and gradients outside registers, in global or shared memory.
//
// Each tile of 16 rows has a record of slots. A slot holds one pair from each lane, which is an 8 x 8 block of a
// matrix: a warp moves it in one conflict-free access, and ldmatrix can transpose it.
#pragma once

#include "arguments.cuh"
#include "tile.cuh"

namespace kiln::device {

/// A warp's place on a tape. A tape holds whole blocks of rows, so no access needs to check its row.
class Tape {
public:
    static constexpr bool kIsShared = false;

    KILN_DEVICE Tape(void* records, int tile_slots, u32 tile)
        : mine_(static_cast<StoredPair*>(records) + u64{tile} * static_cast<u32>(tile_slots * kWarpSize) +
                lane_index()),
          tile_slots_(tile_slots) {}

    KILN_DEVICE Tape(const InferArgs& args, u32 first_row) : Tape(args.tape, args.tile_slots, first_row / kTileRows) {}

    [[nodiscard]] KILN_DEVICE StoredPair* at(int tile, int slot) const {
        return mine_ + (tile * tile_slots_ + slot) * kWarpSize;
    }

    /// Moves the first `pairs` pairs of each tile, or of whatever else has `kPairs` and `pairs`.
    template <class Values, int Tiles>
    KILN_DEVICE void load(Values (&tiles)[Tiles], int slot, int pairs = Values::kPairs) const {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
            const StoredPair* first = at(tile, slot);
#pragma unroll
            for (int i = 0; i < Values::kPairs; ++i) {
                if (i < pairs) tiles[tile].pairs[i] = first[i * kWarpSize];
            }
        }
    }

    template <class Values, int Tiles>
    KILN_DEVICE void store(const Values (&tiles)[Tiles], int slot, int pairs = Values::kPairs) const {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
            StoredPair* first = at(tile, slot);
#pragma unroll
            for (int i = 0; i < Values::kPairs; ++i) {
                if (i < pairs) first[i * kWarpSize] = tiles[tile].pairs[i];
            }
        }
    }

    /// For what only a later launch reads. Ordinary stores would push the weights out of the second-level cache.
    template <class Values, int Tiles>
    KILN_DEVICE void keep(const Values (&tiles)[Tiles], int slot) const {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
            StoredPair* first = at(tile, slot);
#pragma unroll
            for (int i = 0; i < Values::kPairs; ++i) ptx::store_streaming(first + i * kWarpSize, tiles[tile].pairs[i]);
        }
    }

    /// Brings some slots of each tile to the second-level cache.
    template <int Slots, int Tiles>
    KILN_DEVICE void prefetch(int slot) const {
#pragma unroll
        for (int i = 0; i < Tiles * ((Slots + 31) / 32); ++i) {
            const int mine = i / Tiles * kWarpSize + lane_index();
            if (mine < Slots) ptx::prefetch(at(i % Tiles, slot + mine));
        }
    }

    /// Where an element of a tile lies, counted in elements from the tile's first slot.
    static KILN_DEVICE int element_at(int row, int column) {
        return (column / 8 * kTileRows + row) * 8 + column % 8;
    }

private:
    StoredPair* mine_;
    int tile_slots_;
};

/// A destination, like `Output`, for what a later launch reads.
template <int Columns>
class ToTape {
public:
    KILN_DEVICE explicit ToTape(const InferArgs& args) : args_(args) {}

    template <class Kind, class Sum, int Width, int Tiles>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[Tiles], int first_row, int first_column) const {
        Operand<Width> values[Tiles];
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) values[tile] = activate_tile<Kind>(sums[tile]);
        store(values, first_row, first_column);
    }

    template <int Width, int Tiles>
    KILN_DEVICE void store(const Operand<Width> (&values)[Tiles], int first_row, int first_column) const {
        const int pairs = Columns % Width == 0 ? Width / kColumnsPerSlot : (Columns - first_column) / kColumnsPerSlot;
        Tape(args_, first_row).store(values, args_.output_slot + first_column / kColumnsPerSlot, pairs);
    }

    KILN_DEVICE void store(int row, int column, float value) const {
        auto* tile = reinterpret_cast<Stored*>(Tape(args_, row).at(0, args_.output_slot) - lane_index());
        tile[Tape::element_at(static_cast<int>(row & (kTileRows - 1)), column)] = to_stored(value);
    }

private:
    const InferArgs& args_;
};

}  // namespace kiln::device
