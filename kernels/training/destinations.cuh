// Training a layer a launch: the destinations that `run_layer` needs for it, and the launch that turns round.
#pragma once

#include "layered.cuh"
#include "training/seed.cuh"

namespace kiln::device {

/// Forward: keeps the activations, and each band's slopes.
template <int Columns, class Order>
class ToTapeWithSlopes {
public:
    KILN_DEVICE explicit ToTapeWithSlopes(const TrainArgs& args) : args_(args) {}

    template <class Kind, class Sum, int Width>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[2], int first_row, int first_column) const {
        Operand<Width> values[2];
        typename Order::template Keeper<Kind, Width, 2> slopes;
        slopes.template activate<Kind>(sums, Bias<Width, false, Stored>(args_), values, 0);
        ToTape<Columns>(args_).store(values, first_row, first_column);
        Tape(args_, first_row).store(slopes.tiles, args_.slope_slot + first_column / Width * slopes.tiles[0].kPairs);
    }

private:
    const TrainArgs& args_;
};

/// Backward: the gradient of the sums of the layer before, whose activation was `Earlier`.
template <int Columns, class Order, class Earlier>
class ToTapeThroughSlopes {
public:
    KILN_DEVICE explicit ToTapeThroughSlopes(const TrainArgs& args) : args_(args) {}

    template <class Kind, class Sum, int Width>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[2], int first_row, int first_column) const {
        Operand<Width> gradient[2] = {activate_tile<Kind>(sums[0]), activate_tile<Kind>(sums[1])};
        typename Order::template Keeper<Earlier, Width, 2> slopes;
        const Tape tape(args_, first_row);
        tape.load(slopes.tiles, args_.slope_slot + first_column / Width * slopes.tiles[0].kPairs);
        slopes.apply(tape, gradient);
        ToTape<Columns>(args_).store(gradient, first_row, first_column);
    }

private:
    const TrainArgs& args_;
};

/// The last layer's sums, for `run_seed`.
template <int Columns>
class ToColumns {
public:
    KILN_DEVICE explicit ToColumns(const TrainArgs& args) : args_(args) {}

    template <class Kind, class Sum, int Width>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[2], int first_row, int first_column) const {
        store_columns<Columns>(args_, scaled(sums[0], 1), first_row, first_column);
        store_columns<Columns>(args_, scaled(sums[1], 1), first_row + kTileRows, first_column);
    }

private:
    const TrainArgs& args_;
};

/// A skip connection adds to what the first layer left.
template <int Columns, bool Add>
class ToFeatureGradient {
public:
    KILN_DEVICE explicit ToFeatureGradient(const TrainArgs& args) : args_(args) {}

    template <class Kind, class Sum, int Width>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[2], int first_row, int first_column) const {
        store_feature_gradient<Columns, Add>(args_, Tape(args_, first_row), args_.layer, sums, first_row, first_column);
    }

private:
    const TrainArgs& args_;
};

/// The gradient of sixteen columns of the sums that the launch before left. Rows past the end hold anything.
template <class Seed>
KILN_DEVICE void seed_columns(const TrainArgs& args, Seed& seed, Tile<FloatPair, kStepDepth> (&gradient)[2],
                              int first_row, int first_column) {
    const Tile<FloatPair, kStepDepth> sums[2] = {
        load_columns<Seed::kOutputs>(args, first_row, first_column),
        load_columns<Seed::kOutputs>(args, first_row + kTileRows, first_column)};
    seed.gradients(sums, gradient, first_row, first_column);
}

/// Seeds any number of outputs: onto the tape for a network, and in place for an encoding alone.
template <int Threads, bool OntoTape, class Seed>
KILN_DEVICE void run_seed(const TrainArgs& args) {
    constexpr int kOutputs = Seed::kOutputs;
    Seed seed(args);
    for (RowLoop<Threads, Threads> loop(args.covered_rows); loop.more(); loop.advance()) {
        Tile<FloatPair, kStepDepth> gradient[2];
        OfRows largest[2] = {};
        seed.template begin<2>(loop.row());
        Seed trial = seed;  // Its loss is not reported.
#pragma unroll 1
        for (int column = 0; OntoTape && column < kOutputs; column += kStepDepth) {
            seed_columns(args, trial, gradient, loop.row(), column);
            largest[0] = larger_of(largest[0], largest_of(gradient[0]));
            largest[1] = larger_of(largest[1], largest_of(gradient[1]));
        }
        Units units[2];
        Seed::Order::choose_units(largest, units);
#pragma unroll 1
        for (int column = 0; column < kOutputs; column += kStepDepth) {
            seed_columns(args, seed, gradient, loop.row(), column);
#pragma unroll
            for (int tile = 0; tile < 2; ++tile) {
                const int row = loop.row() + tile * kTileRows;
                if constexpr (OntoTape) {
                    const Operand<kStepDepth> one[1] = {in_units<Stored>(gradient[tile], units[tile])};
                    ToTape<kStepDepth>(args).store(one, row, column);
                    units_in(Tape(args, row).at(0, kUnitSlot)) = units[tile];
                } else {
                    store_columns<kOutputs>(args, scaled(gradient[tile], args.weight), row, column);
                }
            }
        }
    }
    seed.report();
}

}  // namespace kiln::device
