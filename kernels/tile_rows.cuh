// Between a row a lane and two tiles a warp, with no shared memory.
//
// A network treats each row by itself, so any order will do. Lane 4g + q stands for row g + 8 * (q % 2) of tile q / 2,
// and then values move only among four neighbours.
#pragma once

#include "tile.cuh"

namespace kiln::device {

/// Transposes the 4 x 4 matrix whose rows four neighbours hold.
template <class Pair>
KILN_DEVICE void transpose_among_four(Pair (&pairs)[4]) {
#pragma unroll
    for (int bit = 1; bit <= 2; ++bit) {
        const bool is_later = (lane_index() & bit) != 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            if ((i & bit) != 0) continue;
            const Pair first = pairs[i];
            const Pair second = pairs[i + bit];
            const Pair received = from_lane(is_later ? Pair(first) : Pair(second), lane_index() ^ bit);
            pairs[i] = is_later ? Pair(received) : Pair(first);
            pairs[i + bit] = is_later ? Pair(second) : Pair(received);
        }
    }
}

template <class Pair, int Columns>
KILN_DEVICE void row_to_tiles(const Pair (&row)[Columns / 2], Tile<Pair, Columns> (&tiles)[2]) {
#pragma unroll
    for (int eighth = 0; eighth < Columns / 8; ++eighth) {
        Pair four[4] = {row[4 * eighth], row[4 * eighth + 1], row[4 * eighth + 2], row[4 * eighth + 3]};
        transpose_among_four(four);
#pragma unroll
        for (int i = 0; i < 4; ++i) tiles[i / 2].pairs[2 * eighth + i % 2] = four[i];
    }
}

template <int Count, class Pair, int Columns>
KILN_DEVICE void tiles_to_row(const Tile<Pair, Columns> (&tiles)[2], float (&row)[Count]) {
#pragma unroll
    for (int eighth = 0; eighth < (Count + 7) / 8; ++eighth) {
        Pair four[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) four[i] = tiles[i / 2].pairs[2 * eighth + i % 2];
        transpose_among_four(four);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            if (8 * eighth + i < Count)
                row[8 * eighth + i] = i % 2 == 0 ? widen(four[i / 2]).low : widen(four[i / 2]).high;
        }
    }
}

/// A warp's two tiles, of which a wide network takes one at a time. Moving them along keeps every index constant.
template <class Values>
struct TileQueue {
    Values tiles[2] = {};

    template <int Tiles>
    KILN_DEVICE void pop(Values (&taken)[Tiles]) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) taken[tile] = tiles[tile];
        tiles[0] = tiles[1];
    }

    template <int Tiles>
    KILN_DEVICE void push(const Values (&given)[Tiles]) {
        tiles[0] = Tiles == 2 ? given[0] : tiles[1];
        tiles[1] = given[Tiles - 1];
    }
};

}  // namespace kiln::device
