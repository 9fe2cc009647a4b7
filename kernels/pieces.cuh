// Slicing and joining values that lie in tiles. A piece that moves by a multiple of 8 columns stays in its lanes.
#pragma once

#include "tile.cuh"

namespace kiln::device {

/// What lies `Shift` columns after this lane's first column of a pair. The whole warp calls it.
template <int Shift, class Pair, int Columns>
KILN_DEVICE float shifted(const Tile<Pair, Columns>& tile, int pair) {
    constexpr int kLanesOn = Shift >> 1 & 3;
    const auto element = [&](int index) {
        if (index < 0 || index >= tile.kPairs) return 0.0F;
        return (Shift & 1) != 0 ? widen(tile.pairs[index]).high : widen(tile.pairs[index]).low;
    };
    const int source = pair + 2 * (Shift >> 3);
    if constexpr (kLanesOn == 0) return element(source);
    // Each of a row's four lanes offers what its one reader wants.
    const float offered = lane_index() % 4 < kLanesOn ? element(source + 2) : element(source);
    return __shfl_sync(kAllLanes, offered, (lane_index() + kLanesOn) % 4, 4);
}

/// Puts, or with `Add` adds, `Count` columns of one tile into another, and leaves its other columns alone.
template <int From, int To, int Count, bool Add, class Source, class Pair, int Columns>
KILN_DEVICE void move_columns(const Source& from, Tile<Pair, Columns>& to) {
    constexpr int kShift = From - To;
#pragma unroll
    for (int pair = To / 8 * 2; pair < (To + Count + 7) / 8 * 2; ++pair) {
        const int start = pair / 2 * 8;
        const bool is_covered = start >= To && start + 8 <= To + Count;
        if constexpr (kShift % 8 == 0 && !Add && kSame<Source, Tile<Pair, Source::kPairs * 4>>) {
            if (is_covered) {
                to.pairs[pair] = from.pairs[pair + kShift / 4];
                continue;
            }
        }
        const auto merged = [&](float old, float moved, int column) {
            return is_covered || (column >= To && column < To + Count) ? (Add ? old + moved : moved) : old;
        };
        FloatPair result = widen(to.pairs[pair]);
        if (Count > 1 || To % 2 == 0) result.low = merged(result.low, shifted<kShift>(from, pair), to.column_of(pair));
        if (Count > 1 || To % 2 == 1)
            result.high = merged(result.high, shifted<kShift + 1>(from, pair), to.column_of(pair) + 1);
        if constexpr (kSame<Pair, FloatPair>) {
            to.pairs[pair] = result;
        } else {
            to.pairs[pair] = to_stored<Half>(result);
        }
    }
}

struct NoValue {
    static constexpr int kNumber = -1;
};

/// A node's value, and in training its gradient. It leads to those of the nodes before.
template <class Earlier, class Pair, int Columns, int Tiles>
struct Value {
    static constexpr int kNumber = Earlier::kNumber + 1;
    static constexpr int kTiles = Tiles;

    Earlier& earlier;
    Tile<Pair, Columns> tiles[Tiles];
    Tile<FloatPair, Columns> gradient[Tiles] = {};

    KILN_DEVICE explicit Value(Earlier& before) : earlier(before) {}

    template <int Number>
    KILN_DEVICE auto& at() {
        if constexpr (Number == kNumber) {
            return *this;
        } else {
            return earlier.template at<Number>();
        }
    }
};

/// Pieces of values, side by side.
template <Piece... Each>
struct Pieces {
    static constexpr int kColumns = (Each.count + ...);
    static constexpr int kTileColumns = (kColumns + 7) / 8 * 8;

    /// Any columns after them are zeros.
    template <class Values, class Joined, int Tiles>
    static KILN_DEVICE void join(Values& values, Joined (&joined)[Tiles]) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
            joined[tile] = {};
            move<false, 0, Each...>(values, joined[tile], tile);
        }
    }

    /// Adds the gradient of the joined columns to those of the values.
    template <class Values, class Joined, int Tiles>
    static KILN_DEVICE void hand_back(Values& values, Joined (&gradient)[Tiles]) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) move<true, 0, Each...>(values, gradient[tile], tile);
    }

private:
    template <bool Back, int Column, Piece First, Piece... Rest, class Values, class Joined>
    static KILN_DEVICE void move(Values& values, Joined& joined, int tile) {
        auto& value = values.template at<First.value>();
        if constexpr (Back) {
            move_columns<Column, First.first, First.count, true>(joined, value.gradient[tile]);
        } else {
            move_columns<First.first, Column, First.count, false>(value.tiles[tile], joined);
        }
        if constexpr (sizeof...(Rest) > 0) move<Back, Column + First.count, Rest...>(values, joined, tile);
    }
};

}  // namespace kiln::device
