// The function of function.cuh with its input gradient: forward and backward, keeping only the slopes.
#pragma once

#include "embedded/function.cuh"
#include "training/chain_layers.cuh"
#include "training/input_parts.cuh"

namespace kiln::device {

/// A tape in the thread's own registers, or on its stack where layers are a loop.
template <int Slots, int Tiles>
struct OwnTape {
    static constexpr bool kIsShared = false;

    StoredPair pairs[Tiles][Slots + 1];

    template <class Values>
    KILN_DEVICE void load(Values (&tiles)[Tiles], int slot) const {
#pragma unroll
        for (int i = 0; i < Tiles * Values::kPairs; ++i)
            tiles[i % Tiles].pairs[i / Tiles] = pairs[i % Tiles][slot + i / Tiles];
    }

    template <class Values>
    KILN_DEVICE void store(const Values (&tiles)[Tiles], int slot) {
#pragma unroll
        for (int i = 0; i < Tiles * Values::kPairs; ++i)
            pairs[i % Tiles][slot + i / Tiles] = tiles[i % Tiles].pairs[i / Tiles];
    }
};

/// What the layers of chain_layers.cuh work with.
template <class Model, int Outputs>
struct EmbeddedPass {
    using Product = typename Model::Product;
    using Features = Operand<Model::Encoding::kWidth>;
    using Values = Tile<FloatPair, Outputs>;
    using Order = FirstOrder;
    static constexpr int kTiles = Model::kTiles;

    typename Model::Weights weights;
    OwnTape<Model::kSlopeSlots, kTiles> tape = {};
    Features features[kTiles] = {};
    Features of_skips[kTiles] = {};
    Values signal[kTiles] = {};
    Values outputs[kTiles] = {};
    float units[kTiles] = {};

    KILN_DEVICE void load_features(Features (&tiles)[kTiles]) const {
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) tiles[tile] = features[tile];
    }

    template <class Sums>
    KILN_DEVICE void turn(const Sums (&sums)[kTiles], Operand<Outputs> (&gradient)[kTiles]) {
        using Kind = typename Model::OutputActivation;
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            Values exact;
#pragma unroll
            for (int i = 0; i < Values::kPairs; ++i) {
                const Dual<1> low = activate_with_slope<Kind>(widen(sums[tile].pairs[i]).low);
                const Dual<1> high = activate_with_slope<Kind>(widen(sums[tile].pairs[i]).high);
                outputs[tile].pairs[i] = {low.value, high.value};
                exact.pairs[i] = times(signal[tile].pairs[i], FloatPair{low.slope[0], high.slope[0]});
            }
            units[tile] = unit_for(largest_of(exact));
            gradient[tile] = in_units(exact, units[tile]);
        }
    }
};

struct HeldGradient {
    const float* values;

    KILN_DEVICE float operator()(int column) const { return values[column]; }
};

template <class Model, class Row, int Outputs, int Features>
KILN_DEVICE void through_network(const EmbeddedArgs& args, const Row& row, const float (&of_output)[Outputs],
                                 float (&output)[Outputs], float (&of_features)[Features]) {
    constexpr int kPadded = (Outputs + 15) / 16 * 16;
    using Pass = EmbeddedPass<Model, kPadded>;
    TileQueue<Operand<Features>> features;
    TileQueue<Tile<FloatPair, kPadded>> signal;
    TileQueue<Tile<FloatPair, kPadded>> results;
    TileQueue<Tile<FloatPair, Features>> gradients;
    encode_tiles<Model>(row, features.tiles);
    PairedSink<kPadded, FloatPair> padded;
#pragma unroll
    for (int i = 0; i < kPadded; ++i) padded.put(i, i < Outputs ? of_output[i] : 0.0F);
    row_to_tiles(padded.pairs, signal.tiles);

#pragma unroll 1
    for (int done = 0; done < 2; done += Pass::kTiles) {
        Pass pass{typename Model::Weights(ptx::unknown(static_cast<const Stored*>(args.weights)))};
        Operand<Features> in_units[Pass::kTiles];
        Tile<FloatPair, Features> exact[Pass::kTiles];
        features.pop(pass.features);
        signal.pop(pass.signal);
        typename Model::RoundTrip().run_whole(pass, pass.features, in_units);
#pragma unroll
        for (int tile = 0; tile < Pass::kTiles; ++tile) exact[tile] = scaled(in_units[tile], pass.units[tile]);
        results.push(pass.outputs);
        gradients.push(exact);
    }
    tiles_to_row(results.tiles, output);
    tiles_to_row(gradients.tiles, of_features);
}

/// `Model` also has `RoundTrip`, `OutputActivation` and `kSlopeSlots`, unless it is an encoding alone.
template <class Model, class Params, int Inputs, int Outputs>
KILN_DEVICE void evaluate_with_gradient(const Params& params, const float (&input)[Inputs], float (&output)[Outputs],
                                        float (&of_output)[Outputs], float (&of_input)[Inputs], bool active) {
    using Encoding = typename Model::Encoding;
    EmbeddedArgs args;
    float idle;
    const bool runs = open_call<Model>(params, active, args, idle);
    if (runs) {
        const GivenRow<Inputs, Model::kUnrolled> row(args, input, active);
        const GivenRow<Inputs, false> rolled_row(args, input, active);
        float of_features[Encoding::kWidth > 0 ? Encoding::kWidth : 1];
        fill_if(!active, of_output, 0);
        if constexpr (Model::kTiles == 0) {
            FloatSink sink{output};
            Encoding::encode(row, 0, sink);
        } else {
            through_network<Model>(args, row, of_output, output, of_features);
        }
        fill_if(true, of_input, 0);
        InputGradient<decltype(rolled_row)> visitor{rolled_row, of_input, 1};
        visit_parts(Encoding{}, rolled_row, 0, HeldGradient{Model::kTiles == 0 ? of_output : of_features}, visitor);
    }
    fill_if(!runs || !active, output, idle);
    fill_if(!runs || !active, of_input, idle);
}

}  // namespace kiln::device
