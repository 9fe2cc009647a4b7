// The function of function.cuh with its input gradient: forward and backward, keeping only the slopes.
#pragma once

#include "embedded/function.cuh"
#include "training/chain_layers.cuh"
#include "training/input_parts.cuh"

namespace kiln::device {

/// A tape in the thread's own registers, or on its stack where layers are a loop.
template <int Slots, int Tiles, class Element>
struct OwnTape {
    static constexpr bool kIsShared = false;

    PairOf<Element> pairs[Tiles][Slots + 1];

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
template <class Part, int Outputs>
struct EmbeddedPass {
    using Element = typename Part::Element;
    using Mma = typename Part::Mma;
    using Features = FeatureTile<Part>;
    using Values = Tile<FloatPair, Outputs>;
    using Order = FirstOrder;
    static constexpr int kTiles = Part::kTiles;

    typename Part::Weights weights;
    Gains gains;
    OwnTape<Part::kSlopeSlots, kTiles, Element> tape = {};
    Features features[kTiles] = {};
    Tile<FloatPair, Part::Encoding::kWidth> of_features[kTiles] = {};
    Values signal[kTiles] = {};
    Values outputs[kTiles] = {};
    Units units[kTiles] = {};

    KILN_DEVICE void add_feature_gradient(const Features (&gradient)[kTiles], int layer) {
        const float gain = gain_from<Element>(gains, layer);
        Tile<FloatPair, Part::Encoding::kWidth> exact[kTiles];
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
    KILN_DEVICE void start_backward(const Sums (&sums)[kTiles], Operand<Outputs, Element> (&gradient)[kTiles]) {
        using Kind = typename Part::OutputActivation;
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            Values exact;
#pragma unroll
            for (int i = 0; i < Values::kPairs; ++i) {
                const FloatPair z = widen(sums[tile].pairs[i]);
                const Dual<1> low = activate_with_slope<Kind, Element>(z.low);
                const Dual<1> high = activate_with_slope<Kind, Element>(z.high);
                outputs[tile].pairs[i] = {low.value, high.value};
                // A sum that is not finite spoils the gradient too.
                exact.pairs[i] =
                    plus(times(signal[tile].pairs[i], FloatPair{low.slope[0], high.slope[0]}), times(z, FloatPair{}));
            }
            units[tile] = units_for<Element>(largest_of(exact));
            gradient[tile] = in_units<Element>(exact, units[tile]);
        }
    }
};

struct HeldGradient {
    const float* values;

    KILN_DEVICE float operator()(int column) const { return values[column]; }
};

template <class Part, class Row, int Outputs, int Features>
KILN_DEVICE void through_network(const EmbeddedArgs& args, const Row& row, const float (&of_output)[Outputs],
                                 float (&output)[Outputs], float (&of_features)[Features]) {
    constexpr int kPadded = padded(Outputs);
    using Pass = EmbeddedPass<Part, kPadded>;
    TileQueue<FeatureTile<Part>> features;
    TileQueue<Tile<FloatPair, kPadded>> signal;
    TileQueue<Tile<FloatPair, kPadded>> results;
    TileQueue<Tile<FloatPair, Features>> gradients;
    encode_tiles<Part>(row, features.tiles);
    PairedSink<kPadded, FloatPair> sink;
#pragma unroll
    for (int i = 0; i < kPadded; ++i) sink.put(i, i < Outputs ? of_output[i] : 0.0F);
    row_to_tiles(sink.pairs, signal.tiles);

#pragma unroll 1
    for (int done = 0; done < 2; done += Pass::kTiles) {
        const auto* weights = weights_of<Part>(args);
        Pass pass{typename Part::Weights(weights),
                  {reinterpret_cast<const int*>(weights + Part::kGainOffset), Part::kLayers}};
        features.pop(pass.features);
        signal.pop(pass.signal);
        typename Part::RoundTrip().run_whole(pass, pass.features);
        results.push(pass.outputs);
        gradients.push(pass.of_features);
    }
    tiles_to_row(results.tiles, output);
    tiles_to_row(gradients.tiles, of_features);
}

/// Adds to the `gradients` of a part's inputs, from those of its features.
template <class Part, Caller By>
KILN_DEVICE void through_encoding(const EmbeddedArgs& args, const float* values, const float* of_features,
                                  float* gradients) {
    const auto row = Part::Inputs::template row_of<false, typename Part::Element, By>(args, values);
    Floats<Part::Inputs::kColumns> sums = {};
    InputGradient<decltype(row)> visitor{row, sums.at, 1};
    visit_parts(typename Part::Encoding{}, row, 0, HeldGradient{of_features}, visitor);
    Part::Inputs::add_to(gradients, sums.at);
}

/// As `evaluate_part`, and adds to the `gradients` of its inputs. `Part` also has `RoundTrip`, `OutputActivation`,
/// `kSlopeSlots`, `kGainOffset` and `kLayers`, unless it is an encoding alone.
template <class Part, Caller By>
KILN_DEVICE void differentiate_part(const EmbeddedArgs& args, float* values, float* gradients) {
    constexpr int kFeatures = Part::Encoding::kWidth;
    constexpr int kOutputs = Part::kOutputs.count;
    const auto row = Part::Inputs::template row_of<Part::kUnrolled, typename Part::Element, By>(args, values);
    Floats<kOutputs> signal = {};
    copy<kOutputs>(gradients + Part::kOutputs.first, signal.at);
    if constexpr (Part::kTiles == 0) {
        evaluate_part<Part, By>(args, values);
        through_encoding<Part, By>(args, values, signal.at, gradients);
    } else if constexpr (By == Caller::thread) {
        ThreadRow<Part> own;
        ThreadRow<Part> of_own;
        Part::Encoding::encode(row, 0, own);
        copy<kOutputs>(signal.at, of_own.values + kFeatures);
        Part::ThreadNetwork::template differentiate<kFeatures>(weights_of<Part>(args), own.values, of_own.values);
        copy<kOutputs>(own.values + kFeatures, values + Part::kOutputs.first);
        through_encoding<Part, By>(args, values, of_own.values, gradients);
    } else {
        float outputs[kOutputs];
        Floats<kFeatures> of_features;
        through_network<Part>(args, row, signal.at, outputs, of_features.at);
        copy<kOutputs>(outputs, values + Part::kOutputs.first);
        through_encoding<Part, By>(args, values, of_features.at, gradients);
    }
}

/// All but the last part run forward twice, so that only their values need to wait.
template <Caller By, class Part, class... Later>
KILN_DEVICE void differentiate_parts(EmbeddedParts<Part, Later...> /*parts*/, const EmbeddedArgs& args, float* values,
                                     float* gradients) {
    if constexpr (sizeof...(Later) > 0) {
        evaluate_part<Part, By>(args, values);
        differentiate_parts<By>(EmbeddedParts<Later...>{}, args, values, gradients);
    }
    differentiate_part<Part, By>(args, values, gradients);
}

template <class Model, Caller By, class Params, int Inputs, int Outputs>
KILN_DEVICE void evaluate_with_gradient(const Params& params, const float (&input)[Inputs], float (&output)[Outputs],
                                        const float (&of_output)[Outputs], float (&of_input)[Inputs], bool active) {
    constexpr int kFirstOutput = Model::kColumns - Outputs;
    fill(output, active ? not_a_number() : 0.0F);
    fill(of_input, active ? not_a_number() : 0.0F);
    for_each_params<Model, By>(params, input[Inputs - 1], active, [&](const EmbeddedArgs& args, bool is_mine) {
        float values[Model::kColumns] = {};
        float gradients[Model::kColumns] = {};
        copy_if<Inputs>(is_mine, input, values);
        copy_if<Outputs>(is_mine, of_output, gradients + kFirstOutput);
        differentiate_parts<By>(typename Model::Parts{}, args, values, gradients);
        copy_if<Outputs>(is_mine, values + kFirstOutput, output);
        copy_if<Inputs>(is_mine, gradients, of_input);
    });
}

}  // namespace kiln::device
