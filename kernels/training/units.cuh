// No fixed loss scale suits every row, so each gets a unit of its own: a power of two that brings its largest gradient
// to between 4 and 8. Gradients are kept as multiples of it, and fp32 arithmetic undoes it at the end.
#pragma once

#include "tile.cuh"

namespace kiln::device {

/// A value for each of a lane's two rows of a tile: pair i of the tile lies in row `i % 2` of these.
using OfRows = FloatPair;

/// The units of a lane's two rows, and the largest of the tile, as three exponents in a word.
class Units {
public:
    Units() = default;

    /// nvcc would show an initializer list to the host's compiler.
    KILN_DEVICE Units(OfRows rows, float tile) {
        bits_ = __float_as_uint(tile) | __float_as_uint(rows.low) >> 8 | __float_as_uint(rows.high) >> 16;
    }

    [[nodiscard]] KILN_DEVICE float of_tile() const { return power_in(bits_); }
    [[nodiscard]] KILN_DEVICE OfRows of_rows() const { return {power_in(bits_ << 8), power_in(bits_ << 16)}; }

    static KILN_DEVICE float power_in(u32 bits) { return __uint_as_float(bits & 0x7F800000U); }

private:
    u32 bits_;
};

KILN_DEVICE Units& units_in(StoredPair* slot) {
    return *reinterpret_cast<Units*>(slot);
}

/// Of a power of two, exactly.
KILN_DEVICE float inverse_of_unit(float unit) {
    return __uint_as_float((254U << 23) - __float_as_uint(unit));
}

KILN_DEVICE OfRows inverse_of_unit(OfRows units) {
    return {inverse_of_unit(units.low), inverse_of_unit(units.high)};
}

constexpr float kLeastUnit = 0x1p-120F;

KILN_DEVICE float unit_of(float largest) {
    return fminf(fmaxf(Units::power_in(__float_as_uint(largest)) / 4, kLeastUnit), 1 / kLeastUnit);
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

KILN_DEVICE float largest_in_row(float value) {
    value = fmaxf(value, from_lane(value, lane_index() ^ 1));
    return fmaxf(value, from_lane(value, lane_index() ^ 2));
}

/// Only fp16 lacks the range for rows to share a unit.
template <class Element>
KILN_DEVICE Units units_for(OfRows largest_in_lane) {
    const float tile = unit_of(largest_in_warp(fmaxf(largest_in_lane.low, largest_in_lane.high)));
    if (!kSame<Element, Fp16>) return {{tile, tile}, tile};
    return {{unit_of(largest_in_row(largest_in_lane.low)), unit_of(largest_in_row(largest_in_lane.high))}, tile};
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

    [[nodiscard]] KILN_DEVICE StoredPair shares_of(OfRows units) const {
        return to_stored(FloatPair{share_of(units.low), share_of(units.high)});
    }
};

/// NaN for infinity, and so ignored by fmaxf.
KILN_DEVICE float finite_magnitude(float value) {
    return fmaf(value, 0, fabsf(value));
}

KILN_DEVICE OfRows larger_of(OfRows a, OfRows b) {
    return {fmaxf(a.low, b.low), fmaxf(a.high, b.high)};
}

/// Leaves out what is not finite, which would otherwise flush the gradients of the other rows to 0.
template <int Columns>
KILN_DEVICE OfRows largest_of(const Tile<FloatPair, Columns>& tile) {
    OfRows largest = {};
#pragma unroll
    for (int i = 0; i < Columns / 4; i += 2) {
        const FloatPair upper = tile.pairs[i];
        const FloatPair lower = tile.pairs[i + 1];
        largest = larger_of(largest, {finite_magnitude(upper.low), finite_magnitude(lower.low)});
        largest = larger_of(largest, {finite_magnitude(upper.high), finite_magnitude(lower.high)});
    }
    return largest;
}

template <class Pair, int Columns>
KILN_DEVICE Tile<FloatPair, Columns> scaled(const Tile<Pair, Columns>& tile, OfRows factors) {
    Tile<FloatPair, Columns> result;
#pragma unroll
    for (int i = 0; i < Columns / 4; ++i) result.pairs[i] = times(widen(tile.pairs[i]), twice(factors, i % 2 != 0));
    return result;
}

template <class Pair, int Columns>
KILN_DEVICE Tile<FloatPair, Columns> scaled(const Tile<Pair, Columns>& tile, float factor) {
    return scaled(tile, OfRows{factor, factor});
}

template <class Element, int Columns>
KILN_DEVICE Operand<Columns, Element> in_units(const Tile<FloatPair, Columns>& tile, Units units) {
    return activate_tile<activations::None, Element>(scaled(tile, inverse_of_unit(units.of_rows())));
}

}  // namespace kiln::device
