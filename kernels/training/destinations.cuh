// Training a layer a launch: the destinations that `run_layer` needs for it, and the launch that turns round.
#pragma once

#include "layered.cuh"
#include "training/columns.cuh"

namespace kiln::device {

/// Forward: keeps the activations, and each band's slopes.
template <int Columns>
class ToTapeWithSlopes {
public:
    KILN_DEVICE explicit ToTapeWithSlopes(const TrainArgs& args) : args_(args) {}

    template <Activation Kind, class Sum, int Width>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[2], i64 first_row, int first_column) const {
        const Operand<Width> values[2] = {activate_tile<Kind>(sums[0]), activate_tile<Kind>(sums[1])};
        Slopes<Kind, Width> slopes[2];
#pragma unroll
        for (int i = 0; i < 2 * (Width / 4); ++i)
            slopes[i % 2].observe(i / 2, sums[i % 2].pairs[i / 2], values[i % 2].pairs[i / 2]);
        ToTape<Columns>(args_).store(values, first_row, first_column);
        Tape(args_, first_row).store(slopes, args_.slope_slot + first_column / Width * slopes[0].kPairs);
    }

private:
    const TrainArgs& args_;
};

/// Backward: the gradient of the sums of the layer before, whose activation was `Earlier`.
template <int Columns, Activation Earlier>
class ToTapeThroughSlopes {
public:
    KILN_DEVICE explicit ToTapeThroughSlopes(const TrainArgs& args) : args_(args) {}

    template <Activation Kind, class Sum, int Width>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[2], i64 first_row, int first_column) const {
        Operand<Width> gradient[2] = {activate_tile<Kind>(sums[0]), activate_tile<Kind>(sums[1])};
        Slopes<Earlier, Width> slopes[2];
        Tape(args_, first_row).load(slopes, args_.slope_slot + first_column / Width * slopes[0].kPairs);
        apply_slopes(slopes, gradient);
        ToTape<Columns>(args_).store(gradient, first_row, first_column);
    }

private:
    const TrainArgs& args_;
};

template <int Columns>
class ToFeatureGradient {
public:
    KILN_DEVICE explicit ToFeatureGradient(const TrainArgs& args) : args_(args) {}

    template <Activation Kind, class Sum, int Width>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[2], i64 first_row, int first_column) const {
        store_feature_gradient<Columns>(args_, Tape(args_, first_row), sums, first_row, first_column);
    }

private:
    const TrainArgs& args_;
};

/// The gradient of sixteen columns of the sums that the launch before left.
template <class Seed>
KILN_DEVICE Tile<FloatPair, kStepDepth> seed_columns(const TrainArgs& args, Seed& seed, i64 first_row,
                                                     int first_column) {
    Tile<FloatPair, kStepDepth> sums = {};
#pragma unroll
    for (int i = 0; i < sums.kPairs; ++i) {
        const i64 row = first_row + sums.row_of(i);
        const int column = first_column + sums.column_of(i);
        if (row < args.rows && column < Seed::kOutputs) sums.pairs[i].low = *column_element(args, row, column);
        if (row < args.rows && column + 1 < Seed::kOutputs) sums.pairs[i].high = *column_element(args, row, column + 1);
    }
    return seed.gradient(sums, seed.template read_signal<kStepDepth>(first_row, first_column), first_row, first_column);
}

/// Seeds any number of outputs: onto the tape for a network, and in place for an encoding alone.
template <int Threads, bool OntoTape, class Seed>
KILN_DEVICE void run_seed(const TrainArgs& args) {
    constexpr int kOutputs = Seed::kOutputs;
    Seed seed(args);
    for (RowLoop<Threads, Threads> loop(args.covered_rows); loop.more(); loop.advance()) {
#pragma unroll 1
        for (i64 row = loop.row(); row < loop.row() + kWarpSize; row += kTileRows) {
            float largest = 0;
            Seed trial(args);  // Its loss is not reported.
#pragma unroll 1
            for (int column = 0; OntoTape && column < kOutputs; column += kStepDepth) {
                largest = fmaxf(largest, largest_of(seed_columns(args, trial, row, column)));
            }
            const float unit = unit_for(largest);
#pragma unroll 1
            for (int column = 0; column < kOutputs; column += kStepDepth) {
                const auto gradient = seed_columns(args, seed, row, column);
                if constexpr (OntoTape) {
                    const Tile<FloatPair, kStepDepth> in_units[1] = {scaled(gradient, inverse_of_unit(unit))};
                    ToTape<kStepDepth>(args).store<Activation::none>(in_units, row, column);
                } else {
                    store_columns<kOutputs>(args, scaled(gradient, args.weight), row, column);
                }
            }
            if constexpr (OntoTape) unit_in(Tape(args, row).at(0, kUnitSlot)) = unit;
        }
    }
    seed.report();
}

}  // namespace kiln::device
