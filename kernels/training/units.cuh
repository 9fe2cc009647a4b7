// No fixed loss scale suits every batch, so each tile gets a unit of its own: a power of two that brings its largest
// gradient to between 4 and 8. Gradients are kept as multiples of it, and fp32 arithmetic undoes it at the end.
#pragma once

#include "tile.cuh"

namespace kiln::device {

/// The first slot of each record holds the tile's unit.
constexpr int kUnitSlot = 0;

KILN_DEVICE float& unit_in(StoredPair* slot) {
    return *reinterpret_cast<float*>(slot);
}

/// Of a power of two, exactly.
KILN_DEVICE float inverse_of_unit(float unit) {
    return __uint_as_float((254U << 23) - __float_as_uint(unit));
}

constexpr float kLeastUnit = 0x1p-120F;

KILN_DEVICE float unit_of(float largest) {
    const float power = __uint_as_float(__float_as_uint(largest) & 0x7F800000U);
    return fminf(fmaxf(power / 4, kLeastUnit), 1 / kLeastUnit);
}

/// Of values that are neither negative nor NaN, and so are in the order of their bits.
KILN_DEVICE float largest_in_warp(float value) {
#if TCNN_MIN_GPU_ARCH >= 80
    return __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(value)));
#else
#pragma unroll
    for (int bit = 1; bit < kWarpSize; bit *= 2) value = fmaxf(value, from_lane(value, lane_index() ^ bit));
    return value;
#endif
}

KILN_DEVICE float unit_for(float largest_in_lane) {
    return unit_of(largest_in_warp(largest_in_lane));
}

/// Sums over many tiles are multiples of the largest unit that they have met.
struct RunningUnit {
    float value = kLeastUnit;

    /// Returns the factor that the sums so far need.
    KILN_DEVICE float meet(float unit) {
        const float before = value;
        value = fmaxf(value, unit);
        return share_of(before);
    }

    [[nodiscard]] KILN_DEVICE float share_of(float unit) const { return unit * inverse_of_unit(value); }
};

/// NaN for infinity, and so ignored by fmaxf.
KILN_DEVICE float finite_magnitude(float value) {
    return fmaf(value, 0, fabsf(value));
}

/// Leaves out what is not finite, which would otherwise flush the gradients of the other rows to 0.
template <int Columns>
KILN_DEVICE float largest_of(const Tile<FloatPair, Columns>& tile) {
    float largest = 0;
#pragma unroll
    for (const FloatPair& pair : tile.pairs) {
        largest = fmaxf(largest, fmaxf(finite_magnitude(pair.low), finite_magnitude(pair.high)));
    }
    return largest;
}

template <class Pair, int Columns>
KILN_DEVICE Tile<FloatPair, Columns> scaled(const Tile<Pair, Columns>& tile, float factor) {
    Tile<FloatPair, Columns> result;
#pragma unroll
    for (int i = 0; i < Columns / 4; ++i) result.pairs[i] = times(widen(tile.pairs[i]), FloatPair{factor, factor});
    return result;
}

template <int Columns>
KILN_DEVICE Operand<Columns> in_units(const Tile<FloatPair, Columns>& tile, float unit) {
    return activate_tile<activations::None>(scaled(tile, inverse_of_unit(unit)));
}

}  // namespace kiln::device
