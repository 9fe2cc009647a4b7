// Encoding, forward, loss and backward in one launch.
#pragma once

#include "row_loop.cuh"
#include "sources.cuh"
#include "training/chain_layers.cuh"
#include "training/seed.cuh"
#include "training/shared_tape.cuh"
#include "training/silent_rows.cuh"
#include "weights.cuh"

namespace kiln::device {

/// What a warp's layers work with.
template <ChainShape Shape, class MmaType, class Weights, int FeatureColumns, class SeedType>
struct ChainPass {
    using Mma = MmaType;
    using Order = typename SeedType::Order;
    using Features = Operand<FeatureColumns>;
    static constexpr int kTiles = Shape.tiles;
    static constexpr bool kSharedTape = Shape.shared_tape_offset != 0;

    const TrainArgs& args;
    Weights weights;
    SeedType seed;
    int row = 0;
    u32 silent_rows = 0;
    typename Choice<kSharedTape, SharedTape<Shape>, Tape>::Type tape;
    bool has_feature_gradient = false;  ///< A skip connection has stored its share already.

    KILN_DEVICE explicit ChainPass(const TrainArgs& arguments)
        : args(arguments), weights(static_cast<const Stored*>(args.weights)), seed(args), tape(first_tape()) {}

    [[nodiscard]] KILN_DEVICE auto first_tape() const {
        if constexpr (kSharedTape) {
            return SharedTape<Shape>(warp_index());
        } else {
            return Tape(args, 0);
        }
    }

    KILN_DEVICE void begin(int first_row) {
        row = first_row;
        has_feature_gradient = false;
        weights.rewind();
        seed.template begin<kTiles>(row);
        if constexpr (kSharedTape) {
            tape.sync_team();  // Other warps may still be reading the last round.
        } else {
            tape = Tape(args.tape, Shape.tile_slots, static_cast<u32>(row) / kTileRows);
        }
    }

    template <int Columns>
    KILN_DEVICE void keep_gradient(const Operand<Columns> (&gradient)[kTiles], int slot) const {
        if constexpr (kSharedTape) {
            tape.store_in_team_unit(gradient, slot);
        } else {
            tape.keep(gradient, slot);
        }
    }

    KILN_DEVICE void add_feature_gradient(const Features (&gradient)[kTiles], int layer) {
        const bool adds = has_feature_gradient;
        has_feature_gradient = true;
        if (args.output.data == nullptr) return;
        if (adds) return store_feature_gradient<FeatureColumns, true>(args, tape, layer, gradient, row, 0);
        store_feature_gradient<FeatureColumns, false>(args, tape, layer, gradient, row, 0);
    }

    KILN_DEVICE void load_features(Features (&features)[kTiles]) const { tape.load(features, kFirstInputSlot); }

    template <class Sum, int Width>
    KILN_DEVICE void start_backward(const Tile<Sum, Width> (&sums)[kTiles], Operand<Width> (&gradient)[kTiles]) {
        Tile<FloatPair, Width> exact[kTiles];
        seed.gradients(sums, exact, row, 0);
        put_in_units<Order>(tape, exact, gradient);
    }
};

template <ChainShape Shape, class Mma, class Weights, class Source, class Network, class Seed>
KILN_DEVICE void run_chain(const TrainArgs& args) {
    using Pass = ChainPass<Shape, Mma, Weights, Source::kWidth, Seed>;
    constexpr int kTiles = Shape.tiles;
    Pass pass(args);
    const int warp_rows = rows_a_warp<Shape.threads, kTiles>(args.covered_rows);
    RowLoop<Shape.threads, Shape.team> loop(args.covered_rows, warp_rows);
    Source source(args, loop.row());
    Network network;
    auto* stages = reinterpret_cast<RowStage*>(ptx::shared_memory() + Weights::kSharedBytes);

    pass.weights.open();
    for (; loop.more(); loop.advance()) {
        source.begin(loop.row(), loop.next_row(), stages);
#pragma unroll 1
        for (int done = 0; done < warp_rows; done += kTiles * kTileRows) {
            Operand<Source::kWidth> features[kTiles];
            source.take(features, loop.row() + done);
            if constexpr (Pass::Order::kTileStride == 1)
                pass.silent_rows =
                    mute_silent_rows<Seed::kOutputs>(args, features, loop.row() + done, loop.next_row() + done);
            pass.begin(loop.row() + done);
            network.run_whole(pass, features);
            if constexpr (Pass::kSharedTape) finish_weight_gradients<Mma>();
        }
    }
    const WarpGains gains(args.gains);  // Its load has until the flush.
    pass.weights.close();
    pass.seed.report();
    if constexpr (Pass::kSharedTape) {
        if (args.gradients == nullptr) return;
        GradientTarget target{{args, blockIdx.x}, gains};
        network.flush(pass, target);
        target.sums.finish();
    }
}

}  // namespace kiln::device
