// Where the backward pass starts: the gradient of the last layer's sums, from a loss or from the caller.
#pragma once

#include "training/losses.cuh"
#include "training/orders.cuh"
#include "training/record.cuh"
#include "view_tiles.cuh"

namespace kiln::device {

/// Without `HasNetwork`, the sums hold anything unless the call has a loss or wants the outputs.
template <int Outputs, class OutputActivation, Loss Kind, bool HasNetwork>
class Seed {
public:
    using Order = FirstOrder;
    static constexpr int kOutputs = Outputs;

    KILN_DEVICE explicit Seed(const TrainArgs& args) : args_(args) {}

    /// The forward pass gives the memory system time to bring the targets of some tiles near.
    template <int Tiles>
    KILN_DEVICE void begin(int first_row) {
        if constexpr (kReadsEarly) {
#pragma unroll
            for (int tile = 0; tile < Tiles; ++tile) {
                early_[tile] =
                    Views::template read<kStepDepth>(args_.signal, args_.rows, first_row + tile * kTileRows, 0);
            }
        } else {
            const int row = first_row + lane_index();
            if (row < args_.rows) ptx::prefetch(element_address(args_.signal, row, 0));
        }
    }

    /// Columns must come in order, from 0. Padding gets a gradient of 0.
    template <class Sum, int Width, int Tiles>
    KILN_DEVICE void gradients(const Tile<Sum, Width> (&sums)[Tiles], Tile<FloatPair, Width> (&results)[Tiles],
                               int first_row, int first_column) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
            const int row = first_row + tile * kTileRows;
            if constexpr (kReadsEarly) {
                results[tile] = gradient(sums[tile], early_[tile], luminances_[tile], row, first_column);
            } else {
                const auto signal = Views::template read<Width>(args_.signal, args_.rows, row, first_column);
                results[tile] = gradient(sums[tile], signal, luminances_[tile], row, first_column);
            }
        }
    }

    /// Adds the warp's share to the step's loss.
    KILN_DEVICE void report() {
        if (!args_.with_loss) return;
        loss_ = sum_over_warp(loss_);
        if (lane_index() != 0 || loss_ == 0) return;
        atomicAdd(&args_.record->loss, double{loss_});
        if (!is_tame(loss_)) note_non_finite(args_);
    }

private:
    using Views = ViewTiles<Outputs>;

    /// A few targets can wait in registers.
    static constexpr bool kReadsEarly = Outputs <= 8;

    template <class Sum, int Width>
    KILN_DEVICE Tile<FloatPair, Width> gradient(const Tile<Sum, Width>& sums, const Tile<FloatPair, Width>& signal,
                                                float (&luminances)[2], int first_row, int first_column) {
        if (Kind == Loss::relative_l2_luminance && first_column == 0) {
            luminances[0] = luminance_of(sums.pairs[0]);
            luminances[1] = luminance_of(sums.pairs[1]);
        }
        const auto pdf = Views::template read_or<Width>(1, args_.pdf, args_.rows, first_row, first_column);
        Tile<FloatPair, Width> predictions = {};
        Tile<FloatPair, Width> result = {};
#pragma unroll
        for (int i = 0; i < Views::live_pairs(Width); ++i) {
            const bool has_row = first_row + sums.row_of(i) < args_.rows;
            const int column = first_column + sums.column_of(i);
            const FloatPair z = widen(sums.pairs[i]);
            const float luminance = luminances[i % 2];
            predictions.pairs[i] = activate_pair<OutputActivation, Stored>(z);
            result.pairs[i] = {
                element(has_row && column < Outputs, z.low, signal.pairs[i].low, pdf.pairs[i].low, luminance),
                element(has_row && column + 1 < Outputs, z.high, signal.pairs[i].high, pdf.pairs[i].high, luminance)};
        }
        Views::write(predictions, args_.predictions, args_.rows, first_row, first_column);
        return result;
    }

    KILN_DEVICE float element(bool exists, float z, float signal, float pdf, float luminance) {
        const Dual<1> prediction = activate_with_slope<OutputActivation, Stored>(z);
        const LossTerm term = loss_term<Kind>(prediction.value, signal, pdf, luminance, args_.huber_delta);
        const float share = reciprocal<Stored>(pdf);
        loss_ += exists ? term.value * share * args_.weight : 0.0F;
        // A loss or a sum that is not finite spoils the gradient too, where a later, separate optimizer step will see
        // it.
        const float gradient = args_.with_loss ? term.gradient * share + term.value * 0
                               : HasNetwork    ? fmaf(z, 0, signal)
                                               : signal;
        return exists ? gradient * prediction.slope[0] : 0.0F;
    }

    /// Of the row whose first eight sums are held by this lane and its three neighbours.
    template <class Sum>
    static KILN_DEVICE float luminance_of(Sum sums) {
        const FloatPair mine = activate_pair<OutputActivation, Stored>(sums);
        float luminance = 0;
#pragma unroll
        for (int column = 0; column < (Outputs >= 6 ? 6 : 3); ++column) {
            const float value = from_lane(column % 2 == 0 ? mine.low : mine.high, lane_index() / 4 * 4 + column / 2);
            luminance += value * (column % 3 == 0 ? 0.299F : column % 3 == 1 ? 0.587F : 0.114F);
        }
        return luminance;
    }

    const TrainArgs& args_;
    Tile<FloatPair, kStepDepth> early_[2] = {};
    float luminances_[2][2] = {};
    float loss_ = 0;
};

}  // namespace kiln::device
