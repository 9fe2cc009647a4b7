// Weight gradients of a segment: a few consecutive layers, or a piece of a wide one.
//
// The tape has only the first layer's input and the last one's gradient. Working out what lies between them again is
// quicker than its trip through global memory.
#pragma once

#include "row_loop.cuh"
#include "training/chain_layers.cuh"
#include "training/shared_tape.cuh"
#include "weights.cuh"

namespace kiln::device {

/// A block's job, and its place among the blocks of that job.
struct SegmentShare {
    const SegmentJob& job;
    u32 block;
    u32 blocks;
};

KILN_DEVICE SegmentShare share_of_block(const SegmentJob* jobs, const SegmentBlocks& blocks) {
    int number = 0;
#pragma unroll 1
    while (blocks.first[number + 1] <= blockIdx.x) ++number;
    const u32 first = blocks.first[number];
    const u32 next = blocks.first[number + 1];
    // Coming from one lane, these may live in the registers that a warp shares.
    return {jobs[__shfl_sync(kAllLanes, number, 0)], __shfl_sync(kAllLanes, blockIdx.x - first, 0),
            __shfl_sync(kAllLanes, next - first, 0)};
}

template <ChainShape Shape, class MmaType, class Weights, class OrderType>
struct SegmentPass {
    using Mma = MmaType;
    using Order = OrderType;
    using Features = Operand<kStepDepth>;  ///< No layer joins them: a skip connection starts a segment.
    static constexpr int kTiles = Shape.tiles;

    const TrainArgs& args;
    Weights weights;
    SharedTape<Shape> tape;

    KILN_DEVICE SegmentPass(const TrainArgs& arguments, const SegmentJob& job)
        : args(arguments), weights(static_cast<const Stored*>(args.weights) + job.weights), tape(warp_index()) {
        // Here every tile is in the team's unit.
        units_in(tape.at(0, kUnitSlot)) = units_in(tape.at(kTiles - 1, kUnitSlot)) = Units({1, 1}, 1);
    }

    template <int Columns>
    KILN_DEVICE void keep_gradient(const Operand<Columns> (&gradient)[kTiles], int slot) const {
        tape.store(gradient, slot);
    }
};

/// What a round takes from the tape in global memory.
template <int Inputs, int Outputs, int Tiles>
struct SegmentEnds {
    Operand<Inputs> inputs[Tiles];
    Operand<Outputs> gradient[Tiles];
    Units own_units[Tiles];
    Units team_units;

    /// Rows past the end are never used, so any will do for them.
    template <class Records>
    KILN_DEVICE void load(const TrainArgs& args, const SegmentJob& job, const Records& shared, int row, int next_row) {
        const int first_round = shared.own_tile() * kTileRows;
        const Tape tape(args, row < args.covered_rows ? row : first_round);
        tape.load(inputs, job.input_slot);
        tape.load(gradient, job.gradient_slot);
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) own_units[tile] = units_in(tape.at(tile, kUnitSlot));
        team_units = units_in(tape.at(lane_index() % Records::kTeamTiles - shared.own_tile(), kUnitSlot));
        const Tape next(args, next_row < args.covered_rows ? next_row : first_round);
        next.prefetch<Inputs / kColumnsPerSlot, Tiles>(job.input_slot);
        next.prefetch<Outputs / kColumnsPerSlot, Tiles>(job.gradient_slot);
        next.prefetch<1, Tiles>(kUnitSlot);
    }
};

/// From the first layer's input to the gradient of its sums, with the weight gradients of the later ones.
template <class Pass, class Layer, class... Later>
KILN_DEVICE void retrace(Pass& pass, Chain<Layer, Later...>& chain, Operand<Layer::kInputs> (&inputs)[Pass::kTiles],
                         Operand<Layer::kOutputs> (&gradient)[Pass::kTiles]) {
    if constexpr (sizeof...(Later) == 0) {
        pass.tape.store(inputs, Layer::kInputSlot);
        __syncwarp();
        pass.tape.load(gradient, Layer::kGradientSlot);
    } else {
        Operand<Layer::kOutputs> outputs[Pass::kTiles];
        Operand<decltype(chain.later.layer)::kOutputs> of_next[Pass::kTiles];
        chain.layer.forward(pass, inputs, outputs);
        retrace(pass, chain.later, outputs, of_next);
        chain.later.layer.through_matrix(pass, of_next, gradient);
        chain.layer.through_activation(pass, gradient);
    }
}

template <ChainShape Shape, class Mma, class Weights, class Order, class Layers>
KILN_DEVICE void run_segment(const TrainArgs& args, const SegmentShare& share) {
    const SegmentJob& job = share.job;
    constexpr int kTiles = Shape.tiles;
    using First = decltype(Layers::layer);
    using Last = typename Layers::Last;
    SegmentPass<Shape, Mma, Weights, Order> pass(args, job);
    RowLoop<Shape.threads, Shape.team> loop(args.covered_rows, kTiles * kTileRows, share.block, share.blocks);
    Layers layers;
    SegmentEnds<First::kInputs, Last::kOutputs, kTiles> ends;

    ends.load(args, job, pass.tape, loop.row(), loop.next_row());
    pass.weights.open();
    while (loop.more()) {
        pass.weights.rewind();
        pass.tape.meet_units(ends.team_units, ends.own_units);
        pass.tape.sync_team();  // Other warps may still be reading the last round.
        pass.tape.store_in_team_unit(ends.gradient, Last::kGradientSlot);
        Operand<First::kOutputs> gradient[kTiles];
        retrace(pass, layers, ends.inputs, gradient);
        layers.layer.add_weight_gradient(pass);
        loop.advance();
        ends.load(args, job, pass.tape, loop.row(), loop.next_row());
        finish_weight_gradients<Mma>();
    }
    GradientTarget target{
        {args, share.block}, WarpGains(args.gains), job.weight_shift, job.bias_shift, job.first_layer};
    layers.flush(pass, target);
    target.sums.finish();
}

}  // namespace kiln::device
