// From a position to a cell of a grid level, and from a vertex to its entry.
#pragma once

#include "scalar.cuh"

namespace kiln::device {

enum class Interpolation { nearest, linear, smoothstep };
enum class GridHash { coherent_prime, prime, reversed_prime, base_convert, rng };
enum class LevelIndexing { strided, hashed, first_entry };

struct GridLevel {
    float scale;
    u32 resolution;
    u32 size;
    i64 first_entry;
    LevelIndexing indexing;
};

/// Draw number `position` of PCG32 seeded with 1337, reached by squaring the generator's step.
KILN_DEVICE u32 random_at(u64 position) {
    u64 multiplier = 0x5851F42D4C957F2DULL;
    u64 increment = 3;
    u64 state = (1337 + increment) * multiplier + increment;
#pragma unroll 1
    for (; position != 0; position >>= 1) {
        if ((position & 1) != 0) state = state * multiplier + increment;
        increment *= multiplier + 1;
        multiplier *= multiplier;
    }
    const auto bits = static_cast<u32>(((state >> 18) ^ state) >> 27);
    const auto rotation = static_cast<u32>(state >> 59);
    return (bits >> rotation) | (bits << (-rotation & 31));
}

template <GridHash Hash, int Dims>
KILN_DEVICE u32 hash_vertex(const u32 (&vertex)[Dims]) {
    constexpr u32 kPrimes[] = {1958374283, 2654435761, 805459861, 3674653429, 2097192037, 1434869437, 2165219737};
    u32 hash = 0;
    u64 position = 0;
#pragma unroll
    for (int d = 0; d < Dims; ++d) {
        if constexpr (Hash == GridHash::rng) {
            position ^= u64{vertex[d]} << (d * (64 / Dims));
        } else if constexpr (Hash == GridHash::base_convert) {
            hash = (hash + vertex[d]) * 2531011;
        } else if constexpr (Hash == GridHash::reversed_prime) {
            hash ^= vertex[d] * kPrimes[6 - d];
        } else {
            hash ^= vertex[d] * (Hash == GridHash::coherent_prime && d == 0 ? 1 : kPrimes[d]);
        }
    }
    return Hash == GridHash::rng ? random_at(position) : hash;
}

/// The modulo is the only bounds handling there is, and it holds for any input, NaN included.
/// With `AnyLevel`, the size is not a constant, and the slow division is left to inputs outside the grid.
template <GridHash Hash, bool AnyLevel, int Dims>
KILN_DEVICE u32 entry_of(const GridLevel& level, const u32 (&vertex)[Dims]) {
    u32 index = 0;
    if (level.indexing == LevelIndexing::hashed) {
        index = hash_vertex<Hash>(vertex);
    } else if (level.indexing == LevelIndexing::strided) {
#pragma unroll
        for (int d = Dims - 1; d >= 0; --d) index = index * level.resolution + vertex[d];
    }
    const bool is_power_of_two = (level.size & (level.size - 1)) == 0;
    if constexpr (AnyLevel) {
        index &= is_power_of_two ? level.size - 1 : ~0U;
        return index < level.size ? index : index % level.size;
    } else {
        return is_power_of_two ? index & (level.size - 1) : index % level.size;
    }
}

/// The lowest vertex of a cell, and on each axis the weight of the vertex after it.
template <class T, int Dims>
struct Cell {
    u32 origin[Dims];
    T weight[Dims];
};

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
        cell.weight[d] = Kind == Interpolation::smoothstep ? offset * offset * multiply_add(offset, -2, 3) : offset;
    }
    return cell;
}

}  // namespace kiln::device
