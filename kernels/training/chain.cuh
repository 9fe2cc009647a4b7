// Encoding, forward, loss and backward in one launch, with activations and their gradients in registers.
#pragma once

#include "mlp.cuh"
#include "row_loop.cuh"
#include "sources.cuh"
#include "training/block_gradients.cuh"
#include "training/columns.cuh"
#include "weights.cuh"

namespace kiln::device {

/// A layer in both directions. `Backward` is the transposed matrix, which follows in the same stream of weights.
template <class Forward, class Backward, TapedMatrix Matrix, int SlopeSlot, class WeightGradient = NoGradient>
struct Trained {
    static constexpr int kInputs = Forward::kInputs;
    static constexpr int kOutputs = Forward::kOutputs;
    using LayerSlopes = Slopes<Forward::kActivation, kOutputs>;

    WeightGradient weight_gradient;

    /// `shift` moves the layer's slots along the tape.
    template <class Pass, int Tiles>
    KILN_DEVICE void forward(Pass& pass, Operand<kInputs> (&inputs)[Tiles], Operand<kOutputs> (&outputs)[Tiles],
                             int shift = 0) {
        pass.tape.store(inputs, Matrix.input_slot + shift);
        LayerSlopes slopes[Tiles];
        Forward::template apply<typename Pass::Product>(pass.weights, inputs, outputs, slopes);
        pass.tape.store(slopes, SlopeSlot + shift);
    }

    /// The last layer's forward pass ends in the gradient of its sums.
    template <class Pass, int Tiles>
    KILN_DEVICE void turn(Pass& pass, Operand<kInputs> (&inputs)[Tiles], Operand<kOutputs> (&gradient)[Tiles]) {
        static_assert(Forward::kBands == 1);
        pass.tape.store(inputs, Matrix.input_slot);
        typename Forward::template Sums<typename Pass::Product> sums[Tiles];
        Forward::template multiply_band<typename Pass::Product>(pass.weights, inputs, sums);
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
            const i64 row = pass.row + tile * kTileRows;
            Tile<FloatPair, kOutputs> signal;
            if constexpr (Pass::kReadsSignalEarly) {
                signal = pass.signal[tile];
            } else {
                signal = pass.seed.template read_signal<kOutputs>(row, 0);
            }
            const auto exact = pass.seed.gradient(sums[tile], signal, row, 0);
            const float unit = unit_for(largest_of(exact));
            unit_in(pass.tape.at(tile, kUnitSlot)) = unit;
            gradient[tile] = activate_tile<Activation::none>(scaled(exact, inverse_of_unit(unit)));
        }
    }

    template <class Pass, int Tiles>
    KILN_DEVICE void backward(Pass& pass, Operand<kOutputs> (&gradient)[Tiles], Operand<kInputs> (&of_inputs)[Tiles],
                              int shift = 0) {
        LayerSlopes slopes[Tiles];
        pass.tape.load(slopes, SlopeSlot + shift);
        apply_slopes(slopes, gradient);
        pass.tape.store(gradient, Matrix.gradient_slot + shift);
        weight_gradient.add(pass, matrix());
        Backward::template apply<typename Pass::Product>(pass.weights, gradient, of_inputs);
    }

    template <class Pass>
    KILN_DEVICE void flush(const Pass& pass) {
        weight_gradient.flush(pass, matrix());
    }

private:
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

struct ChainShape {
    int threads;
    int tiles;
    int tile_slots;
    int shared_tape_offset;  ///< 0 if the tape is in global memory.
};

/// What a warp's layers work with.
template <ChainShape Shape, class ProductType, class Weights, class SeedType>
struct ChainPass {
    using Product = ProductType;
    static constexpr int kWarps = Shape.threads / kWarpSize;
    static constexpr int kTiles = Shape.tiles;
    static constexpr int kTileSlots = Shape.tile_slots;
    static constexpr bool kSharedTape = Shape.shared_tape_offset != 0;

    /// A few targets wait in registers during the forward pass, which hides the trip to memory.
    static constexpr bool kReadsSignalEarly = SeedType::kOutputs <= 8;

    const TrainArgs& args;
    Weights weights;
    SeedType seed;
    int warp;
    i64 row;
    Tape tape;
    Tile<FloatPair, kStepDepth> signal[kTiles];

    KILN_DEVICE explicit ChainPass(const TrainArgs& arguments)
        : args(arguments),
          weights(static_cast<const Stored*>(args.weights)),
          seed(args),
          warp(warp_index()),
          row(0),
          tape(shared_tape(), kTileSlots, warp * kTiles) {}

    static KILN_DEVICE StoredPair* shared_tape() {
        return reinterpret_cast<StoredPair*>(ptx::shared_memory() + Shape.shared_tape_offset);
    }

    KILN_DEVICE void begin(i64 first_row) {
        row = first_row;
        weights.rewind();
        if constexpr (kReadsSignalEarly) {
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile)
                signal[tile] = seed.template read_signal<kStepDepth>(row + tile * kTileRows, 0);
        }
        if constexpr (kSharedTape) {
            __syncthreads();  // Other warps may still be reading the last round.
        } else {
            tape = Tape(args.tape, kTileSlots, row / kTileRows);
        }
    }
};

template <ChainShape Shape, class Product, class Weights, class Source, class Network, class Seed>
KILN_DEVICE void run_chain(const TrainArgs& args) {
    using Pass = ChainPass<Shape, Product, Weights, Seed>;
    constexpr int kTiles = Shape.tiles;
    Pass pass(args);
    RowLoop<Shape.threads, Pass::kSharedTape ? Shape.threads : Weights::kTeam> loop(args.covered_rows);
    Source source(args, loop.row());
    Network network;
    auto* stages = reinterpret_cast<RowStage*>(ptx::shared_memory() + Weights::kSharedBytes);

    pass.weights.open();
    for (; loop.more(); loop.advance()) {
        if constexpr (!Pass::kReadsSignalEarly) pass.seed.prefetch(loop.row());
        source.begin(loop.row(), loop.next_row(), stages);
#pragma unroll 1
        for (int done = 0; done < kWarpSize; done += kTiles * kTileRows) {
            Operand<Source::kWidth> features[kTiles];
            Operand<Source::kWidth> of_features[kTiles];
            source.take(features, loop.row() + done);
            pass.begin(loop.row() + done);
            network.run(pass, features, of_features);
            if (args.output.data != nullptr)
                store_feature_gradient<Source::kWidth>(args, pass.tape, of_features, pass.row, 0);
        }
    }
    pass.weights.close();
    pass.seed.report();
    if (args.gradients != nullptr) network.flush(pass);
}

}  // namespace kiln::device
