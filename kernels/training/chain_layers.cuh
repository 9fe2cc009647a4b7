// Layers that run forward and then backward, with activations and their gradients in registers.
//
// A `Pass` gives them `weights`, a `tape`, the features, and `turn`, which makes a gradient of the last layer's sums.
#pragma once

#include "mlp.cuh"
#include "training/block_gradients.cuh"
#include "training/orders.cuh"

namespace kiln::device {

struct NoSkip;

/// `Backward` is the transposed matrix, which follows in the same stream of weights. `Skip` is the part of it that
/// leads to the features, if the layer takes them too.
template <class Forward, class Backward, TapedMatrix Matrix, int SlopeSlot, class WeightGradient = NoGradient,
          class Skip = NoSkip>
struct Trained {
    static constexpr int kInputs = Backward::kOutputs;
    static constexpr int kOutputs = Forward::kOutputs;
    static constexpr bool kHasSkip = !kSame<Skip, NoSkip>;

    WeightGradient weight_gradient;

    /// `shift` moves the layer's slots along the tape.
    template <class Pass, int Tiles>
    KILN_DEVICE void forward(Pass& pass, Operand<kInputs> (&inputs)[Tiles], Operand<kOutputs> (&outputs)[Tiles],
                             int shift = 0) {
        Operand<Forward::kInputs> whole[Tiles];
        take_inputs(pass, inputs, whole, shift);
        Keeper<Pass> slopes;
        Forward::template apply<typename Pass::Product>(pass.weights, whole, outputs, slopes);
        pass.tape.store(slopes.tiles, SlopeSlot + shift);
    }

    /// The last layer's forward pass ends in the gradient of its sums.
    template <class Pass, int Tiles>
    KILN_DEVICE void turn(Pass& pass, Operand<kInputs> (&inputs)[Tiles], Operand<kOutputs> (&gradient)[Tiles]) {
        static_assert(Forward::kBands == 1);
        Operand<Forward::kInputs> whole[Tiles];
        take_inputs(pass, inputs, whole, 0);
        typename Forward::template Sums<typename Pass::Product> sums[Tiles];
        Forward::template multiply_band<typename Pass::Product>(pass.weights, whole, sums);
        Forward::template add_bias<Pass::Order::kTileStride>(pass.weights, sums);
        pass.turn(sums, gradient);
    }

    template <class Pass, int Tiles>
    KILN_DEVICE void backward(Pass& pass, Operand<kOutputs> (&gradient)[Tiles], Operand<kInputs> (&of_inputs)[Tiles],
                              int shift = 0) {
        Keeper<Pass> slopes;
        pass.tape.load(slopes.tiles, SlopeSlot + shift);
        slopes.apply(pass.tape, gradient);
        if constexpr (Pass::kSumsWeightGradients) pass.tape.store(gradient, Matrix.gradient_slot + shift);
        weight_gradient.add(pass, matrix());
        if constexpr (kHasSkip) {
            typename Pass::Features of_features[Tiles];
            Skip::template apply<typename Pass::Product>(pass.weights, gradient, of_features);
            add_tiles(pass.of_skips, of_features);
        }
        Backward::template apply<typename Pass::Product>(pass.weights, gradient, of_inputs);
    }

    template <class Pass>
    KILN_DEVICE void flush(const Pass& pass) {
        weight_gradient.flush(pass, matrix());
    }

private:
    template <class Pass>
    using Keeper = typename Pass::Order::template Keeper<typename Forward::Activation, kOutputs, Pass::kTiles>;

    template <class Pass, int Tiles>
    static KILN_DEVICE void take_inputs(Pass& pass, Operand<kInputs> (&inputs)[Tiles],
                                        Operand<Forward::kInputs> (&whole)[Tiles], int shift) {
        typename Pass::Features features[Tiles] = {};
        if constexpr (kHasSkip) pass.load_features(features);
        join(whole, features, inputs);
        if constexpr (Pass::kSumsWeightGradients) pass.tape.store(whole, Matrix.input_slot + shift);
    }

    static KILN_DEVICE TapedMatrix matrix() {
        constexpr TapedMatrix kMatrix = Matrix;
        return kMatrix;
    }
};

/// Like layers as a loop, each `Stride` slots after the one before. Their weight gradients come from the tape.
template <int Count, int Stride, class Layer>
struct RepeatTrained : Layer {
    using Values = Operand<Layer::kOutputs>;

    template <class Pass, int Tiles>
    KILN_DEVICE void forward(Pass& pass, Values (&inputs)[Tiles], Values (&outputs)[Tiles]) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) outputs[tile] = inputs[tile];
#pragma unroll 1
        for (int i = 0; i < Count; ++i) Layer::forward(pass, outputs, outputs, i * Stride);
    }

    template <class Pass, int Tiles>
    KILN_DEVICE void backward(Pass& pass, Values (&gradient)[Tiles], Values (&of_inputs)[Tiles]) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) of_inputs[tile] = gradient[tile];
#pragma unroll 1
        for (int i = Count - 1; i >= 0; --i) Layer::backward(pass, of_inputs, of_inputs, i * Stride);
    }
};

template <class... Layers>
struct Chain {
    template <class Pass>
    KILN_DEVICE void flush(const Pass& /*pass*/) {}
};

template <class Layer, class... Later>
struct Chain<Layer, Later...> {
    Layer layer;
    Chain<Later...> later;

    /// From the features to their gradient, along every way.
    template <class Pass, class Features>
    KILN_DEVICE void run_whole(Pass& pass, Features& features, Features& of_features) {
        constexpr bool kHasSkips = (Later::kHasSkip || ...);
        if constexpr (kHasSkips) pass.of_skips[0] = pass.of_skips[Pass::kTiles - 1] = {};
        run(pass, features, of_features);
        if constexpr (kHasSkips) add_tiles(of_features, pass.of_skips);
    }

    template <class Pass, int Tiles>
    KILN_DEVICE void run(Pass& pass, Operand<Layer::kInputs> (&inputs)[Tiles],
                         Operand<Layer::kInputs> (&of_inputs)[Tiles]) {
        Operand<Layer::kOutputs> gradient[Tiles];
        if constexpr (sizeof...(Later) == 0) {
            layer.turn(pass, inputs, gradient);
        } else {
            Operand<Layer::kOutputs> outputs[Tiles];
            layer.forward(pass, inputs, outputs);
            later.run(pass, outputs, gradient);
        }
        layer.backward(pass, gradient, of_inputs);
    }

    template <class Pass>
    KILN_DEVICE void flush(const Pass& pass) {
        layer.flush(pass);
        later.flush(pass);
    }
};

}  // namespace kiln::device
