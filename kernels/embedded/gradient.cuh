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
    using Mma = typename Model::Mma;
    using Features = Operand<Model::Encoding::kWidth>;
    using Values = Tile<FloatPair, Outputs>;
    using Order = FirstOrder;
    static constexpr int kTiles = Model::kTiles;

    typename Model::Weights weights;
    Gains gains;
    OwnTape<Model::kSlopeSlots, kTiles> tape = {};
    Features features[kTiles] = {};
    Tile<FloatPair, Model::Encoding::kWidth> of_features[kTiles] = {};
    Values signal[kTiles] = {};
    Values outputs[kTiles] = {};
    Units units[kTiles] = {};

    KILN_DEVICE void add_feature_gradient(const Features (&gradient)[kTiles], int layer) {
        const float gain = gain_from(gains, layer);
        Tile<FloatPair, Model::Encoding::kWidth> exact[kTiles];
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile)
            exact[tile] = scaled(gradient[tile], times(units[tile].of_rows(), {gain, gain}));
        add_tiles(of_features, exact);
    }

    KILN_DEVICE void load_features(Features (&tiles)[kTiles]) const {
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) tiles[tile] = features[tile];
    }

    template <class Sums>
    KILN_DEVICE void start_backward(const Sums (&sums)[kTiles], Operand<Outputs> (&gradient)[kTiles]) {
        using Kind = typename Model::OutputActivation;
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            Values exact;
#pragma unroll
            for (int i = 0; i < Values::kPairs; ++i) {
                const FloatPair z = widen(sums[tile].pairs[i]);
                const Dual<1> low = activate_with_slope<Kind>(z.low);
                const Dual<1> high = activate_with_slope<Kind>(z.high);
                outputs[tile].pairs[i] = {low.value, high.value};
                // A sum that is not finite spoils the gradient too.
                exact.pairs[i] =
                    plus(times(signal[tile].pairs[i], FloatPair{low.slope[0], high.slope[0]}), times(z, FloatPair{}));
            }
            units[tile] = units_for(largest_of(exact));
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
        const Stored* weights = ptx::unknown(static_cast<const Stored*>(args.weights));
        Pass pass{typename Model::Weights(weights),
                  {reinterpret_cast<const int*>(weights + Model::kGainOffset), Model::kLayers}};
        features.pop(pass.features);
        signal.pop(pass.signal);
        typename Model::RoundTrip().run_whole(pass, pass.features);
        results.push(pass.outputs);
        gradients.push(pass.of_features);
    }
    tiles_to_row(results.tiles, output);
    tiles_to_row(gradients.tiles, of_features);
}

/// `Model` also has `RoundTrip`, `OutputActivation`, `kSlopeSlots`, `kGainOffset` and `kLayers`, unless it is an
/// encoding alone.
template <class Model, class Params, int Inputs, int Outputs>
KILN_DEVICE void evaluate_with_gradient(const Params& params, const float (&input)[Inputs], float (&output)[Outputs],
                                        const float (&of_output)[Outputs], float (&of_input)[Inputs], bool active) {
    using Encoding = typename Model::Encoding;
    fill(output, active ? not_a_number() : 0.0F);
    fill(of_input, active ? not_a_number() : 0.0F);
    for_each_params<Model>(params, active, [&](const EmbeddedArgs& args, bool is_mine) {
        const GivenRow<Inputs, Model::kUnrolled> row(args, input, is_mine);
        const GivenRow<Inputs, false> rolled_row(args, input, is_mine);
        float signal[Outputs] = {};
        float values[Outputs];
        float of_features[Encoding::kWidth > 0 ? Encoding::kWidth : 1];
        float sums[Inputs] = {};
        copy_if(is_mine, of_output, signal);
        if constexpr (Model::kTiles == 0) {
            FloatSink sink{values};
            Encoding::encode(row, 0, sink);
        } else {
            through_network<Model>(args, row, signal, values, of_features);
        }
        InputGradient<decltype(rolled_row)> visitor{rolled_row, sums, 1};
        visit_parts(Encoding{}, rolled_row, 0, HeldGradient{Model::kTiles == 0 ? signal : of_features}, visitor);
        copy_if(is_mine, values, output);
        copy_if(is_mine, sums, of_input);
    });
}

}  // namespace kiln::device
