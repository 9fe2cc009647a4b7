// The layered plan: one layer of any size, from scratch to scratch or to the output.
#pragma once

#include "mlp.cuh"
#include "output.cuh"
#include "row_loop.cuh"
#include "scratch.cuh"
#include "weights.cuh"

namespace kiln::device {

/// Sums over all the inputs for one band of outputs, reading the next slab's inputs while this one's are multiplied.
template <class Product, class Band, class Weights>
KILN_DEVICE void multiply_band(Weights& weights, const Scratch<Band::kInputs>& scratch, i64 first_row,
                               Tile<typename Product::Sum, Band::kOutputs> (&sums)[2]) {
    constexpr int kDepth = Band::kSlabDepth;
    constexpr int kRest = Band::kInputs % kDepth;
    Operand<kDepth> ahead[2];
    scratch.load(ahead, first_row, 0);
    sums[0] = sums[1] = {};
#pragma unroll 1
    for (int done = kDepth; done <= Band::kInputs; done += kDepth) {
        Operand<kDepth> inputs[2] = {ahead[0], ahead[1]};
        scratch.load(ahead, first_row, done, Band::kInputs - done);
        Product::template start<0, kDepth / kStepDepth, true>(sums, inputs, weights.next(kDepth * Band::kOutputs));
        Product::finish(sums);
    }
    if constexpr (kRest != 0) {
        Product::template start<0, kRest / kStepDepth, true>(sums, ahead, weights.next(kRest * Band::kOutputs));
        Product::finish(sums);
    }
}

/// The layer's outputs come in `Bands` equal bands, each described by `Band`, a `Dense`.
template <int Threads, int Bands, class Product, class Weights, class Band, class Destination>
KILN_DEVICE void run_layer(const InferArgs& args) {
    Weights weights(static_cast<const Stored*>(args.params) + args.first_weight);
    const Scratch<Band::kInputs> scratch(args);
    const Destination destination(args);

    weights.open();
    for (RowLoop<Threads, Weights::kTeam> loop(args.rows); loop.more(); loop.advance()) {
        weights.rewind();
#pragma unroll 1
        for (int band = 0; band < Bands; ++band) {
            Tile<typename Product::Sum, Band::kOutputs> sums[2];
            multiply_band<Product, Band>(weights, scratch, loop.row(), sums);
            destination.template store<Band::kActivation>(sums, loop.row(), band * Band::kOutputs);
        }
    }
    weights.close();
}

}  // namespace kiln::device
