// A tape in shared memory, through which a team of warps shares the two sides of its weight gradients.
#pragma once

#include "tape.cuh"
#include "training/units.cuh"

namespace kiln::device {

struct ChainShape {
    int threads;
    int team;  ///< The threads that take their rows together. Teams do not wait for each other.
    int tiles;
    int tile_slots;
    int shared_tape_offset;
    int ones_stride;  ///< Unless it is 0, slots that nothing writes hold ones in every this many tiles, else zeros.
};

template <ChainShape Shape>
class SharedTape : public Tape {
public:
    static constexpr bool kIsShared = true;
    static constexpr int kThreads = Shape.threads;
    static constexpr int kTiles = Shape.tiles;
    static constexpr int kTeamTiles = Shape.team / kWarpSize * kTiles;
    static constexpr int kRecordPairs = Shape.tile_slots * kWarpSize;

    int warp;
    RunningUnit unit;
    float shrink = 1;  ///< What this round's unit asks of the sums so far.

    KILN_DEVICE explicit SharedTape(int warp_number)
        : Tape(records_of(0), Shape.tile_slots, warp_number * kTiles),
          warp(warp_number),
          rows_(ptx::base_address(records_of(warp) + 4 * lane_index())) {
        if constexpr (Shape.ones_stride != 0) {
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                const float value = tile % Shape.ones_stride == 0 ? 1.0F : 0.0F;
                const StoredPair pair = to_stored(FloatPair{value, value});
                auto* record = reinterpret_cast<Vector<StoredPair, 2>*>(records_of(warp) + tile * kRecordPairs);
#pragma unroll 8
                for (int i = lane_index(); i < kRecordPairs / 2; i += kWarpSize) record[i] = {pair, pair};
            }
            __syncwarp();
        }
    }

    static KILN_DEVICE StoredPair* records_of(int warp_number) {
        return reinterpret_cast<StoredPair*>(ptx::shared_memory() + Shape.shared_tape_offset) +
               pairs_before_warp(warp_number, kTiles, Shape.tile_slots);
    }

    /// This warp's first, among the team's.
    [[nodiscard]] KILN_DEVICE int own_tile() const {
        return warp * kTiles % kTeamTiles;
    }

    KILN_DEVICE void sync_team() const {
        if constexpr (Shape.team == kThreads) {
            __syncthreads();
        } else {
            ptx::sync_some<Shape.team>(1 + warp / (Shape.team / kWarpSize));
        }
    }

    template <class Values>
    KILN_DEVICE void load(Values (&tiles)[kTiles], int slot) const {
#if KILN_16_BITS
#pragma unroll
        for (int i = 0; i < kTiles * Values::kPairs; i += 4)
            ptx::ldmatrix<4>(tiles[i / 4 % kTiles].pairs + i / 4 / kTiles * 4, rows_at(i / 4, slot));
#else
        Tape::load(tiles, slot);
#endif
    }

    template <class Values>
    KILN_DEVICE void store(const Values (&tiles)[kTiles], int slot) const {
#if KILN_16_BITS && TCNN_MIN_GPU_ARCH >= 90
#pragma unroll
        for (int i = 0; i < kTiles * Values::kPairs; i += 4)
            ptx::stmatrix(rows_at(i / 4, slot), tiles[i / 4 % kTiles].pairs + i / 4 / kTiles * 4);
#else
        Tape::store(tiles, slot);
#endif
    }

    template <class Values>
    KILN_DEVICE void keep(const Values (&tiles)[kTiles], int slot) const {
        store(tiles, slot);
    }

    /// Opens a round. Lane i gives the units of the team's tile i, modulo their number, and those of its own tiles.
    KILN_DEVICE void meet_units(Units of_team, const Units (&own)[kTiles]) {
        shrink = unit.meet(largest_in_warp(of_team.of_tile()));
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) shares_[tile] = unit.shares_of(own[tile].of_rows());
    }

    /// The same, once this warp's units are on the tape.
    KILN_DEVICE void meet_units(const Units (&own)[kTiles]) {
        sync_team();
        meet_units(units_in(at(lane_index() % kTeamTiles - own_tile(), kUnitSlot)), own);
    }

    /// From multiples of the rows' units to multiples of the team's.
    template <int Columns>
    KILN_DEVICE void store_in_team_unit(const Operand<Columns> (&gradient)[kTiles], int slot) const {
        Operand<Columns> common[kTiles];
#pragma unroll
        for (int i = 0; i < kTiles * Columns / 4; ++i) {
            const StoredPair share = twice(shares_[i % kTiles], i / kTiles % 2 != 0);
            common[i % kTiles].pairs[i / kTiles] = times(gradient[i % kTiles].pairs[i / kTiles], share);
        }
        store(common, slot);
    }

private:
    /// Groups of four slots, taken from each tile in turn.
    [[nodiscard]] KILN_DEVICE u32 rows_at(int group, int slot) const {
        return rows_ + (group % kTiles * kRecordPairs + (slot + group / kTiles * 4) * kWarpSize) * sizeof(StoredPair);
    }

    u32 rows_;
    StoredPair shares_[kTiles] = {};  ///< Of the lane's two rows.
};

}  // namespace kiln::device
