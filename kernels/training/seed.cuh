// Where the backward pass starts: the gradient of the last layer's sums, from a loss or from the caller.
//
// No fixed loss scale suits every batch, so each tile gets a unit of its own: a power of two that brings its largest
// gradient to between 4 and 8. Gradients are kept as multiples of it, and fp32 arithmetic undoes it at the end.
#pragma once

#include "tape.cuh"
#include "training/losses.cuh"
#include "training/record.cuh"
#include "training/slopes.cuh"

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

KILN_DEVICE float unit_for(float largest_in_lane) {
    float largest = largest_in_lane;
#pragma unroll
    for (int bit = 1; bit < kWarpSize; bit *= 2) largest = fmaxf(largest, from_lane(largest, lane_index() ^ bit));
    const float power = __uint_as_float(__float_as_uint(largest) & 0x7F800000U);
    return fminf(fmaxf(power / 4, kLeastUnit), 1 / kLeastUnit);
}

/// Leaves out what is not finite, which would otherwise flush the gradients of the other rows to 0.
template <int Columns>
KILN_DEVICE float largest_of(const Tile<FloatPair, Columns>& tile) {
    float largest = 0;
#pragma unroll
    for (const FloatPair& pair : tile.pairs) {
        // Adding x * 0 turns infinity into NaN, which fmaxf ignores.
        largest = fmaxf(largest, fmaxf(fmaf(pair.low, 0, fabsf(pair.low)), fmaf(pair.high, 0, fabsf(pair.high))));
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

template <int Outputs, Activation OutputActivation, Loss Kind>
class Seed {
public:
    static constexpr int kOutputs = Outputs;

    KILN_DEVICE explicit Seed(const TrainArgs& args) : args_(args) {}

    /// The forward pass gives the memory system time to bring a warp's targets near.
    KILN_DEVICE void prefetch(i64 first_row) const {
        const i64 row = first_row + lane_index();
        const i64 row_bytes = args_.signal.row_stride * (args_.signal.is_half ? 2 : 4);
        if (row < args_.rows) ptx::prefetch(static_cast<const char*>(args_.signal.data) + row * row_bytes);
    }

    /// The targets, or the caller's gradient, for a tile of sums.
    template <int Width>
    [[nodiscard]] KILN_DEVICE Tile<FloatPair, Width> read_signal(i64 first_row, int first_column) const {
        return read_tile<Width>(args_.signal, first_row, first_column);
    }

    /// A tile's columns must come in order, from 0. Padding gets a gradient of 0.
    template <class Sum, int Width>
    KILN_DEVICE Tile<FloatPair, Width> gradient(const Tile<Sum, Width>& sums, const Tile<FloatPair, Width>& signal,
                                                i64 first_row, int first_column) {
        if (Kind == Loss::relative_l2_luminance && first_column == 0) {
            luminance_[0] = luminance_of(sums.pairs[0]);
            luminance_[1] = luminance_of(sums.pairs[1]);
        }
        Tile<FloatPair, Width> pdf;
        if (args_.pdf.data != nullptr) {
            pdf = read_tile<Width>(args_.pdf, first_row, first_column);
        } else {
#pragma unroll
            for (FloatPair& pair : pdf.pairs) pair = {1, 1};
        }
        Tile<FloatPair, Width> result = {};
#pragma unroll
        for (int i = 0; i < live_pairs(Width); ++i) {
            const bool has_row = first_row + sums.row_of(i) < args_.rows;
            const int column = first_column + sums.column_of(i);
            const FloatPair z = widen(sums.pairs[i]);
            const float luminance = luminance_[i % 2];
            result.pairs[i] = {
                element(has_row && column < Outputs, z.low, signal.pairs[i].low, pdf.pairs[i].low, luminance),
                element(has_row && column + 1 < Outputs, z.high, signal.pairs[i].high, pdf.pairs[i].high, luminance)};
        }
        return result;
    }

    /// Adds the warp's share to the step's loss.
    KILN_DEVICE void report() {
        if (!args_.with_loss) return;
#pragma unroll
        for (int bit = 1; bit < kWarpSize; bit *= 2) loss_ += from_lane(loss_, lane_index() ^ bit);
        if (lane_index() != 0 || loss_ == 0) return;
        atomicAdd(&args_.record->loss, loss_);
        if (!is_tame(loss_)) note_non_finite(args_);
    }

private:
    static KILN_DEVICE constexpr int live_pairs(int width) {
        return Outputs < width ? (Outputs + 7) / 8 * 2 : width / 4;
    }

    /// Elements that do not exist repeat ones that do. With no branch between them, the loads all wait together.
    template <int Width>
    [[nodiscard]] KILN_DEVICE Tile<FloatPair, Width> read_tile(const MatrixView& view, i64 first_row,
                                                               int first_column) const {
        return view.is_half ? read_tile_as<Half, Width>(view, first_row, first_column)
                            : read_tile_as<float, Width>(view, first_row, first_column);
    }

    template <class T, int Width>
    [[nodiscard]] KILN_DEVICE Tile<FloatPair, Width> read_tile_as(const MatrixView& view, i64 first_row,
                                                                  int first_column) const {
        Tile<FloatPair, Width> tile = {};
#pragma unroll
        for (int i = 0; i < live_pairs(Width); ++i) {
            const i64 row = first_row + tile.row_of(i);
            const T* values = static_cast<const T*>(view.data) + (row < args_.rows ? row : 0) * view.row_stride;
            const int column = first_column + tile.column_of(i);
            tile.pairs[i] = {
                widen(ptx::load_constant(values + (column < Outputs ? column : 0) * view.col_stride)),
                widen(ptx::load_constant(values + (column + 1 < Outputs ? column + 1 : 0) * view.col_stride))};
        }
        return tile;
    }

    KILN_DEVICE float element(bool exists, float z, float signal, float pdf, float luminance) {
        const Dual<1> prediction = activate_with_slope<OutputActivation>(z);
        const LossTerm term = loss_term<Kind>(prediction.value, signal, pdf, luminance, args_.huber_delta);
        const float share = reciprocal(pdf);
        loss_ += exists ? term.value * share * args_.weight : 0.0F;
        // A loss that is not finite spoils the gradient too, where a later, separate optimizer step will see it.
        const float gradient = args_.with_loss ? term.gradient * share + term.value * 0 : signal;
        return exists ? gradient * prediction.slope[0] : 0.0F;
    }

    /// Of the row whose first eight sums are held by this lane and its three neighbours.
    template <class Sum>
    static KILN_DEVICE float luminance_of(Sum sums) {
        const FloatPair mine = activate_pair<OutputActivation>(sums);
        float luminance = 0;
#pragma unroll
        for (int column = 0; column < (Outputs >= 6 ? 6 : 3); ++column) {
            const float value = from_lane(column % 2 == 0 ? mine.low : mine.high, lane_index() / 4 * 4 + column / 2);
            luminance += value * (column % 3 == 0 ? 0.299F : column % 3 == 1 ? 0.587F : 0.114F);
        }
        return luminance;
    }

    const TrainArgs& args_;
    float luminance_[2] = {};
    float loss_ = 0;
};

}  // namespace kiln::device
