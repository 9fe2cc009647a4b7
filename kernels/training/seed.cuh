// Where the backward pass starts: the gradient of the last layer's sums, from a loss or from the caller.
#pragma once

#include "training/losses.cuh"
#include "training/orders.cuh"
#include "training/record.cuh"
#include "view_tiles.cuh"

namespace kiln::device {

/// Without `HasNetwork`, the sums hold anything unless the call has a loss or wants the outputs.
/// `Formula` is one of the losses of formula.cuh, if that is its `Kind`.
template <int Outputs, class OutputActivation, Loss Kind, bool HasNetwork, class Formula = void>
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
    static constexpr bool kMixesColumns = requires {
        Formula::kOutputs;
    };

    template <class Sum, int Width>
    KILN_DEVICE Tile<FloatPair, Width> gradient(const Tile<Sum, Width>& sums, const Tile<FloatPair, Width>& signal,
                                                float (&luminances)[2], int first_row, int first_column) {
        if (Kind == Loss::relative_l2_luminance && first_column == 0) {
            luminances[0] = luminance_of(sums.pairs[0]);
            luminances[1] = luminance_of(sums.pairs[1]);
        }
        const auto pdf = Views::template read_or<Width>(1, args_.pdf, args_.rows, first_row, first_column);
        const float weights[2] = {weight_of(first_row + sums.row_of(0)), weight_of(first_row + sums.row_of(1))};
        Tile<FloatPair, Width> predictions = {};
#pragma unroll
        for (int i = 0; i < Views::live_pairs(Width); ++i)
            predictions.pairs[i] = activate_pair<OutputActivation, Stored>(sums.pairs[i]);
        LossTiles of_rows = {};
        if constexpr (kMixesColumns) of_rows = Formula::terms(predictions, signal);

        Tile<FloatPair, Width> result = {};
#pragma unroll
        for (int i = 0; i < Views::live_pairs(Width); ++i) {
            const float weight = weights[i % 2];
            const int column = first_column + sums.column_of(i);
            const FloatPair z = widen(sums.pairs[i]);
            const float luminance = luminances[i % 2];
            const float of_row = twice(of_rows.values, i % 2 != 0).low;
            [[maybe_unused]] const FloatPair slopes = of_rows.gradients.pairs[i % 4];
            result.pairs[i] = {
                element(column < Outputs ? weight : 0.0F,
                        {z.low, signal.pairs[i].low, pdf.pairs[i].low, luminance, {of_row, slopes.low}}),
                element(column + 1 < Outputs ? weight : 0.0F,
                        {z.high, signal.pairs[i].high, pdf.pairs[i].high, luminance, {of_row, slopes.high}})};
        }
        Views::write(predictions, args_.predictions, args_.rows, first_row, first_column);
        return result;
    }

    /// 0 past the end.
    [[nodiscard]] KILN_DEVICE float weight_of(int row) const {
        if (row >= args_.rows) return 0;
        return args_.row_weights != nullptr ? args_.row_weights[row_in(args_.input, row)] : 1.0F;
    }

    struct Element {
        float z;
        float signal;
        float pdf;
        float luminance;
        LossTerm of_row;
    };
    [[nodiscard]] KILN_DEVICE LossTerm term_of(float prediction, const Element& one) const {
        if constexpr (kMixesColumns) {
            return one.of_row;
        } else if constexpr (Kind == Loss::formula) {
            return Formula::term(prediction, one.signal);
        } else {
            return loss_term<Kind>(prediction, one.signal, one.pdf, one.luminance, args_.huber_delta);
        }
    }

    KILN_DEVICE float element(float weight, const Element& one) {
        const bool exists = weight != 0;
        const Dual<1> prediction = activate_with_slope<OutputActivation, Stored>(one.z);
        const LossTerm term = term_of(prediction.value, one);
        const float share = weight * reciprocal<Stored>(one.pdf);
        loss_ += exists ? term.value * share * args_.weight : 0.0F;
        // A loss or a sum that is not finite spoils the gradient too, where a later, separate optimizer step will see
        // it.
        const float gradient = args_.with_loss ? term.gradient * share + term.value * 0
                               : HasNetwork    ? fmaf(one.z, 0, one.signal)
                                               : one.signal;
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
