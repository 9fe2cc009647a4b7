// A chain of layers whose activations never leave registers.
#pragma once

#include "tile.cuh"

namespace kiln::device {

/// Sizes are padded. The outputs are summed a band at a time, from slabs of weights that cover `SlabDepth` inputs.
template <int Inputs, int Outputs, Activation Kind, int SlabDepth = Inputs, int Bands = 1>
struct Dense {
    static constexpr int kInputs = Inputs;
    static constexpr int kOutputs = Outputs;
    static constexpr Activation kActivation = Kind;
    static constexpr int kSlabDepth = SlabDepth;
    static constexpr int kBands = Bands;
    static constexpr int kBandWidth = Outputs / Bands;

    template <class Product>
    using Sums = Tile<typename Product::Sum, kBandWidth>;

    template <class Product, int Done = 0, class Weights, int Tiles>
    static KILN_DEVICE void multiply_band(Weights& weights, Operand<Inputs> (&inputs)[Tiles],
                                          Sums<Product> (&sums)[Tiles]) {
        if constexpr (Done == Inputs) {
            Product::finish(sums);
        } else {
            constexpr int kDepth = Inputs - Done < SlabDepth ? Inputs - Done : SlabDepth;
            const Stored* slab = weights.next(kDepth * kBandWidth);
            Product::template start<Done / kStepDepth, kDepth / kStepDepth, Done != 0>(sums, inputs, slab);
            multiply_band<Product, Done + kDepth>(weights, inputs, sums);
        }
    }

    /// Shows `observer` each pair of sums with its activation. `inputs` and `outputs` may be the same tiles.
    template <class Product, class Weights, int Tiles, class... Observer>
    static KILN_DEVICE void apply(Weights& weights, Operand<Inputs> (&inputs)[Tiles],
                                  Operand<Outputs> (&outputs)[Tiles], Observer&... observer) {
        Operand<Outputs> results[Tiles];
#pragma unroll
        for (int band = 0; band < Bands; ++band) {
            Sums<Product> sums[Tiles];
            multiply_band<Product>(weights, inputs, sums);
#pragma unroll
            for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
                for (int i = 0; i < kBandWidth / 4; ++i) {
                    const int pair = band * (kBandWidth / 4) + i;
                    results[tile].pairs[pair] = activate_and_store<Kind>(sums[tile].pairs[i]);
                    (observer[tile].observe(pair, sums[tile].pairs[i], results[tile].pairs[pair]), ...);
                }
            }
        }
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) outputs[tile] = results[tile];
    }
};

/// Like layers as a loop, because compile time grows faster than the code does.
template <int Count, class Layer>
struct Repeat {
    static constexpr int kOutputs = Layer::kOutputs;

    template <class Product, class Weights, int Tiles>
    static KILN_DEVICE void apply(Weights& weights, Operand<kOutputs> (&inputs)[Tiles],
                                  Operand<kOutputs> (&outputs)[Tiles]) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) outputs[tile] = inputs[tile];
#pragma unroll(Count* kOutputs <= 128 ? Count : 1)
        for (int i = 0; i < Count; ++i) Layer::template apply<Product>(weights, outputs, outputs);
    }
};

template <class Layer, class... Later>
struct Mlp {
    /// Hands the last layer's sums to `destination`, which applies the output activation.
    template <class Product, class Weights, int Inputs, int Tiles, class Destination>
    static KILN_DEVICE void run(Weights& weights, Operand<Inputs> (&inputs)[Tiles], const Destination& destination,
                                i64 first_row) {
        if constexpr (sizeof...(Later) > 0) {
            Operand<Layer::kOutputs> outputs[Tiles];
            Layer::template apply<Product>(weights, inputs, outputs);
            Mlp<Later...>::template run<Product>(weights, outputs, destination, first_row);
        } else {
#pragma unroll 1
            for (int band = 0; band < Layer::kBands; ++band) {
                typename Layer::template Sums<Product> sums[Tiles];
                Layer::template multiply_band<Product>(weights, inputs, sums);
                destination.template store<Layer::kActivation>(sums, first_row, band * Layer::kBandWidth);
            }
        }
    }
};

}  // namespace kiln::device
