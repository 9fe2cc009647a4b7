// The resident and streamed plans: a whole network in one launch.
#pragma once

#include "mlp.cuh"
#include "output.cuh"
#include "row_loop.cuh"
#include "sources.cuh"
#include "weights.cuh"

namespace kiln::device {

struct FusedShape {
    int threads;
    int tiles;  ///< How many of a warp's two fit in its registers at once.
    int outputs;
    bool looks_up;
};

template <FusedShape Shape, class Mma, class Weights, class Source, class Network>
KILN_DEVICE void run_fused(const InferArgs& args) {
    constexpr int kTiles = Shape.tiles;
    Weights weights(static_cast<const Stored*>(args.weights));
    const int warp_rows = rows_a_warp<Shape.threads, kTiles, Shape.looks_up>(args.rows);
    RowLoop<Shape.threads, Weights::kTeam> loop(args.rows, warp_rows);
    Source source(args, loop.row());
    RowOrder order;
    if constexpr (requires { source.order(); }) order = source.order();
    const Output<Shape.outputs> destination(args.output, args.rows, order);
    auto* stages = reinterpret_cast<RowStage*>(ptx::shared_memory() + Weights::kSharedBytes);

    weights.open();
    for (; loop.more(); loop.advance()) {
        source.begin(loop.row(), loop.next_row(), stages);
#pragma unroll 1
        for (int done = 0; done < warp_rows; done += kTiles * kTileRows) {
            Operand<Source::kWidth> features[kTiles];
            source.take(features, loop.row() + done);
            weights.rewind();
            Network::template run<Mma>(weights, features, features, destination, loop.row() + done);
        }
    }
    weights.close();
}

}  // namespace kiln::device
