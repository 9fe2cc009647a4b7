// A chain of layers whose activations never leave registers.
#pragma once

#include "tile.cuh"

namespace kiln::device {

/// Sizes are padded. The weights come in slabs that each cover `SlabDepth` inputs.
template <int Inputs, int Outputs, Activation Kind, int SlabDepth = Inputs>
struct Dense {
    static constexpr int kInputs = Inputs;
    static constexpr int kOutputs = Outputs;
    static constexpr Activation kActivation = Kind;
    static constexpr int kSlabDepth = SlabDepth;

    template <class Product, int Done = 0, class Weights, int Tiles>
    static KILN_DEVICE void multiply(Weights& weights, Operand<Inputs> (&inputs)[Tiles],
                                     Tile<typename Product::Sum, Outputs> (&sums)[Tiles]) {
        if constexpr (Done == Inputs) {
            Product::finish(sums);
        } else {
            constexpr int kDepth = Inputs - Done < SlabDepth ? Inputs - Done : SlabDepth;
            const Stored* slab = weights.next(kDepth * Outputs);
            Product::template start<Done / kStepDepth, kDepth / kStepDepth, Done != 0>(sums, inputs, slab);
            multiply<Product, Done + kDepth>(weights, inputs, sums);
        }
    }

    /// `inputs` and `outputs` may be the same tiles.
    template <class Product, class Weights, int Tiles>
    static KILN_DEVICE void apply(Weights& weights, Operand<Inputs> (&inputs)[Tiles],
                                  Operand<Outputs> (&outputs)[Tiles]) {
        Tile<typename Product::Sum, Outputs> sums[Tiles];
        multiply<Product>(weights, inputs, sums);
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) outputs[tile] = activate_tile<Kind>(sums[tile]);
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
    /// Hands each tile of the last layer's sums to `destination`, which applies the output activation.
    template <class Product, class Weights, int Inputs, int Tiles, class Destination>
    static KILN_DEVICE void run(Weights& weights, Operand<Inputs> (&inputs)[Tiles], const Destination& destination,
                                i64 first_row) {
        if constexpr (sizeof...(Later) > 0) {
            Operand<Layer::kOutputs> outputs[Tiles];
            Layer::template apply<Product>(weights, inputs, outputs);
            Mlp<Later...>::template run<Product>(weights, outputs, destination, first_row);
        } else {
            Tile<typename Product::Sum, Layer::kOutputs> sums[Tiles];
            Layer::template multiply<Product>(weights, inputs, sums);
            destination.template store<Layer::kActivation>(sums, first_row, 0);
        }
    }
};

}  // namespace kiln::device
