// Encoding, forward, loss and backward in one launch.
#pragma once

#include "row_loop.cuh"
#include "sources.cuh"
#include "training/chain_layers.cuh"
#include "training/seed.cuh"
#include "weights.cuh"

namespace kiln::device {

struct ChainShape {
    int threads;
    int tiles;
    int tile_slots;
    int shared_tape_offset;  ///< 0 if the tape is in global memory.
};

/// What a warp's layers work with.
template <ChainShape Shape, class ProductType, class Weights, int FeatureColumns, class SeedType>
struct ChainPass {
    using Product = ProductType;
    using Order = typename SeedType::Order;
    using Features = Operand<FeatureColumns>;
    static constexpr int kWarps = Shape.threads / kWarpSize;
    static constexpr int kTiles = Shape.tiles;
    static constexpr int kTileSlots = Shape.tile_slots;
    static constexpr bool kSharedTape = Shape.shared_tape_offset != 0;
    static constexpr bool kSumsWeightGradients = true;

    const TrainArgs& args;
    Weights weights;
    SeedType seed;
    int warp;
    i64 row = 0;
    Tape tape;
    Features of_skips[kTiles] = {};

    KILN_DEVICE explicit ChainPass(const TrainArgs& arguments)
        : args(arguments),
          weights(static_cast<const Stored*>(args.weights)),
          seed(args),
          warp(warp_index()),
          tape(shared_tape(), kTileSlots, warp * kTiles) {}

    static KILN_DEVICE StoredPair* shared_tape() {
        return reinterpret_cast<StoredPair*>(ptx::shared_memory() + Shape.shared_tape_offset);
    }

    KILN_DEVICE void begin(i64 first_row) {
        row = first_row;
        weights.rewind();
        seed.template begin<kTiles>(row);
        if constexpr (kSharedTape) {
            __syncthreads();  // Other warps may still be reading the last round.
        } else {
            tape = Tape(args.tape, kTileSlots, row / kTileRows);
        }
    }

    /// The first layer's input follows the unit.
    KILN_DEVICE void load_features(Features (&features)[kTiles]) const { tape.load(features, kUnitSlot + 1); }

    template <class Sum, int Width>
    KILN_DEVICE void turn(const Tile<Sum, Width> (&sums)[kTiles], Operand<Width> (&gradient)[kTiles]) {
        Tile<FloatPair, Width> exact[kTiles];
        seed.gradients(sums, exact, row, 0);
        float units[kTiles];
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) units[tile] = largest_of(exact[tile]);
        Order::choose_units(units);
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            unit_in(tape.at(tile, kUnitSlot)) = units[tile];
            gradient[tile] = in_units(exact[tile], units[tile]);
        }
    }
};

template <ChainShape Shape, class Product, class Weights, class Source, class Network, class Seed>
KILN_DEVICE void run_chain(const TrainArgs& args) {
    using Pass = ChainPass<Shape, Product, Weights, Source::kWidth, Seed>;
    constexpr int kTiles = Shape.tiles;
    Pass pass(args);
    RowLoop<Shape.threads, Pass::kSharedTape ? Shape.threads : Weights::kTeam> loop(args.covered_rows);
    Source source(args, loop.row());
    Network network;
    auto* stages = reinterpret_cast<RowStage*>(ptx::shared_memory() + Weights::kSharedBytes);

    pass.weights.open();
    for (; loop.more(); loop.advance()) {
        source.begin(loop.row(), loop.next_row(), stages);
#pragma unroll 1
        for (int done = 0; done < kWarpSize; done += kTiles * kTileRows) {
            Operand<Source::kWidth> features[kTiles];
            Operand<Source::kWidth> of_features[kTiles];
            source.take(features, loop.row() + done);
            pass.begin(loop.row() + done);
            network.run_whole(pass, features, of_features);
            if (args.output.data != nullptr)
                store_feature_gradient<Source::kWidth, false>(args, pass.tape, of_features, pass.row, 0);
        }
    }
    pass.weights.close();
    pass.seed.report();
    if (args.gradients != nullptr) network.flush(pass);
}

}  // namespace kiln::device
