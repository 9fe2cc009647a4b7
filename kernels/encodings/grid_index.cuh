// From a position to a cell of a grid level, and from a vertex to its entry.
#pragma once

#include "pcg32.cuh"
#include "ptx/index.cuh"
#include "scalar.cuh"

namespace kiln::device {

enum class Interpolation { nearest, linear, smoothstep, simplex };
enum class GridHash { coherent_prime, prime, reversed_prime, base_convert, rng };
enum class LevelIndexing { strided, hashed, first_entry };

struct GridLevel {
    float scale;
    u32 strides[6];  ///< Of the axes after x.
    u32 size;
    u32 first_entry;
    LevelIndexing indexing;
};

/// Kernels take a wide entry as several groups of features, and each group of a level as a level of its own.
template <int Groups>
KILN_DEVICE GridLevel group_of(const GridLevel* levels, int index) {
    if constexpr (Groups == 1) return levels[index];
    GridLevel level = levels[index / Groups];
    level.first_entry = level.first_entry * Groups + index % Groups;
    return level;
}

constexpr u64 kGridSeed = 1337;

template <GridHash Hash, int Dims>
KILN_DEVICE u32 hash_vertex(const u32 (&vertex)[Dims]) {
    constexpr u32 kPrimes[] = {1958374283, 2654435761, 805459861,  3674653429,
                               2097192037, 1434869437, 2165219737, 2870177453};
    u32 hash = 0;
    u64 position = 0;
#pragma unroll
    for (int d = 0; d < Dims; ++d) {
        if constexpr (Hash == GridHash::rng) {
            position ^= u64{vertex[d]} << (d * (64 / Dims));
        } else if constexpr (Hash == GridHash::base_convert) {
            hash = (hash + vertex[d]) * 2531011;
        } else if constexpr (Hash == GridHash::reversed_prime) {
            hash ^= vertex[d] * kPrimes[d < 7 ? 6 - d : d];
        } else {
            hash ^= vertex[d] * (Hash == GridHash::coherent_prime && d == 0 ? 1 : kPrimes[d]);
        }
    }
    return Hash == GridHash::rng ? Pcg32(kGridSeed, position).next() : hash;
}

/// Of vertex `Ends * edge + end`: the bits of `edge` are its steps from `origin` along the axes after x. A bit of
/// `flips` swaps the two steps along its axis.
///
/// The modulo is the only bounds handling there is, and it holds for any input, NaN included. With `AnyLevel`, the size
/// is not a constant, and the slow division is left to inputs outside the grid.
template <GridHash Hash, bool AnyLevel, int Ends, int Dims, int Count>
KILN_DEVICE void find_entries(const GridLevel& level, const u32 (&origin)[Dims], u32 (&entries)[Count], int flips = 0) {
    const bool is_power_of_two = (level.size & (level.size - 1)) == 0;
    const u32 mask = level.indexing == LevelIndexing::first_entry ? 0 : is_power_of_two ? level.size - 1 : ~0U;
    const auto step_along = [&](int d, int i) -> u32 {
        return ((d == 0 ? i % Ends : i / Ends >> (d - 1)) ^ flips >> d) & 1;
    };
    if (level.indexing == LevelIndexing::hashed) {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            u32 vertex[Dims];
#pragma unroll
            for (int d = 0; d < Dims; ++d) vertex[d] = origin[d] + step_along(d, i);
            if constexpr (Hash == GridHash::coherent_prime) {
                // An edge's two ends share the hash of the other axes.
                const u32 x = vertex[0];
                vertex[0] = 0;
                entries[i] = ptx::masked_xor(x, hash_vertex<Hash>(vertex), mask);
            } else {
                entries[i] = hash_vertex<Hash>(vertex) & mask;
            }
        }
    } else {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            u32 first = origin[0];
            u32 step = step_along(0, i);
#pragma unroll
            for (int d = 1; d < Dims; ++d) {
                first += origin[d] * level.strides[d - 1];
                step += step_along(d, i) * level.strides[d - 1];
            }
            entries[i] = (first + step) & mask;
        }
    }
    if (is_power_of_two) return;
    u32 largest = 0;
#pragma unroll
    for (const u32 entry : entries) largest = entry > largest ? entry : largest;
    if (AnyLevel && largest < level.size) return;
#pragma unroll
    for (u32& entry : entries) entry %= level.size;
}

/// The lowest vertex of a cell, and on each axis the weight of the vertex after it.
template <class T, int Dims>
struct Cell {
    u32 origin[Dims];
    T weight[Dims];
};

/// To match the order that `find_entries` gives for these `flips`.
template <class T, int Dims>
KILN_DEVICE void flip_weights(Cell<T, Dims>& cell, int flips) {
#pragma unroll
    for (int d = 0; d < Dims; ++d) {
        if ((flips >> d & 1) != 0) cell.weight[d] = 1.0F - cell.weight[d];
    }
}

template <Interpolation Kind, bool FixedPoint, class T, int Dims>
KILN_DEVICE Cell<T, Dims> find_cell(const GridLevel& level, const T (&position)[Dims]) {
    Cell<T, Dims> cell;
#pragma unroll
    for (int d = 0; d < Dims; ++d) {
        T offset;
        if constexpr (FixedPoint) {
            constexpr float kOne = 4294967296.0F;
            const u32 whole = __float2uint_rz(kOne / level.scale);
            const u32 spacing = whole == 0 ? 1 : whole;
            const u32 shifted = __float_as_uint(value_of(position[d])) + spacing / 2;
            cell.origin[d] = shifted / spacing + (shifted < spacing / 2 ? __float2uint_rz(level.scale) : 0);
            offset = with_value(position[d] * level.scale,
                                level.scale / kOne * static_cast<float>(shifted - cell.origin[d] * spacing));
        } else {
            const T scaled = multiply_add(position[d], level.scale, 0.5F);
            cell.origin[d] = static_cast<u32>(__float2int_rd(value_of(scaled)));
            offset = scaled - floorf(value_of(scaled));
        }
        cell.weight[d] =
            Kind == Interpolation::smoothstep ? rounded_product(offset * offset, multiply_add(offset, -2, 3)) : offset;
    }
    return cell;
}

}  // namespace kiln::device
