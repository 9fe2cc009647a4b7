// Several MLPs forward and backward in one launch.
//
// Each MLP is a chain with a tape and units of its own. Where a chain would take the loss, it runs the rest of the
// graph, forward and back, and then finds the gradient of its value. Between MLPs, gradients are true values in fp32.
#pragma once

#include "pieces.cuh"
#include "training/chain_layers.cuh"
#include "training/shared_tape.cuh"

namespace kiln::device {

/// Works out a value from its sums, runs the later nodes, and gives the gradient of the sums.
template <class Kind, class Pass, class Earlier, class Later, class Sum, int Columns, int Tiles>
KILN_DEVICE void activate_and_go_on(Pass& pass, Earlier& earlier, Later& later, const Tile<Sum, Columns> (&sums)[Tiles],
                                    Tile<FloatPair, Columns> (&gradient)[Tiles]) {
    Value<Earlier, FloatPair, Columns, Tiles> own(earlier);
    Tile<FloatPair, Columns> slopes[Tiles];
#pragma unroll
    for (int i = 0; i < Tiles * Columns / 4; ++i) {
        const FloatPair z = widen(sums[i % Tiles].pairs[i / Tiles]);
        const Dual<1> low = activate_with_slope<Kind, Stored>(z.low);
        const Dual<1> high = activate_with_slope<Kind, Stored>(z.high);
        own.tiles[i % Tiles].pairs[i / Tiles] = {low.value, high.value};
        // A sum that is not finite spoils the gradient, even where the activation would hide it.
        slopes[i % Tiles].pairs[i / Tiles] = {fmaf(z.low, 0, low.slope[0]), fmaf(z.high, 0, high.slope[0])};
    }
    later.run(pass, own);
#pragma unroll
    for (int i = 0; i < Tiles * Columns / 4; ++i) {
        const FloatPair of_value = own.gradient[i % Tiles].pairs[i / Tiles];
        gradient[i % Tiles].pairs[i / Tiles] =
            kSame<Kind, activations::None> ? of_value : times(of_value, slopes[i % Tiles].pairs[i / Tiles]);
    }
}

/// An MLP's layers among those of its launch.
struct LayerRange {
    int first;
    int count;
};

template <class Inputs, LayerRange Range, class OutputActivation, ChainShape Shape, class Layers>
struct TrainedMlp {
    SharedTape<Shape> tape{warp_index()};
    Layers layers;

    template <class Pass, class Earlier, class Later>
    KILN_DEVICE void run(Pass& pass, Earlier& earlier, Later& later) {
        OwnPass<Pass, Earlier, Later> own{pass, earlier, later, pass.args, pass.weights, tape};
        Operand<Inputs::kColumns> inputs[Shape.tiles];
        Inputs::join(earlier, inputs);
        layers.run_whole(own, inputs);
        tape = own.tape;
    }

    KILN_DEVICE void flush(const TrainArgs& args) {
        const Gains gains = gains_of(args);
        GradientTarget target{{args, blockIdx.x}, WarpGains(gains)};
        layers.flush(*this, target);
        target.sums.finish();
    }

private:
    static KILN_DEVICE Gains gains_of(const TrainArgs& args) {
        return TCNN_HALF_PRECISION ? Gains{args.gains.exponents + Range.first, Range.count} : Gains{};
    }

    /// What its layers work with.
    template <class Pass, class Earlier, class Later>
    struct OwnPass {
        using Mma = typename Pass::Mma;
        using Order = FirstOrder;
        using Features = Operand<Inputs::kColumns>;
        static constexpr int kTiles = Shape.tiles;

        Pass& outer;
        Earlier& earlier;
        Later& later;
        const TrainArgs& args;
        decltype(Pass::weights)& weights;
        SharedTape<Shape> tape;

        template <int Columns>
        KILN_DEVICE void keep_gradient(const Operand<Columns> (&gradient)[kTiles], int slot) const {
            tape.store_in_team_unit(gradient, slot);
        }

        KILN_DEVICE void add_feature_gradient(const Features (&gradient)[kTiles], int layer) {
            const Gains gains = gains_of(args);
            const float gain = WarpGains(gains).from(layer);
            Tile<FloatPair, Inputs::kColumns> exact[kTiles];
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile)
                exact[tile] = scaled(gradient[tile], times(units_in(tape.at(tile, kUnitSlot)).of_rows(), {gain, gain}));
            Inputs::hand_back(earlier, exact);
        }

        KILN_DEVICE void load_features(Features (&features)[kTiles]) const {
            tape.load(features, kFirstInputSlot);
        }

        template <class Sum, int Width>
        KILN_DEVICE void start_backward(const Tile<Sum, Width> (&sums)[kTiles], Operand<Width> (&gradient)[kTiles]) {
            Tile<FloatPair, Width> exact[kTiles];
            activate_and_go_on<OutputActivation>(outer, earlier, later, sums, exact);
            put_in_units<Order>(tape, exact, gradient);
        }
    };
};

template <class Inputs, class Kind>
struct TrainedActivation {
    template <class Pass, class Earlier, class Later>
    KILN_DEVICE void run(Pass& pass, Earlier& earlier, Later& later) {
        Tile<FloatPair, Inputs::kTileColumns> sums[Pass::kTiles];
        Tile<FloatPair, Inputs::kTileColumns> gradient[Pass::kTiles];
        Inputs::join(earlier, sums);
        activate_and_go_on<Kind>(pass, earlier, later, sums, gradient);
        Inputs::hand_back(earlier, gradient);
    }

    KILN_DEVICE void flush(const TrainArgs& /*args*/) {}
};

/// After the last node come the outputs and the seed.
template <class Outputs, class... Nodes>
struct TrainedNodes {
    template <class Pass, class Earlier>
    KILN_DEVICE void run(Pass& pass, Earlier& earlier) {
        Tile<FloatPair, padded(Outputs::kColumns)> outputs[Pass::kTiles];
        Tile<FloatPair, padded(Outputs::kColumns)> gradient[Pass::kTiles];
        Outputs::join(earlier, outputs);
        pass.seed.gradients(outputs, gradient, pass.row, 0);
        Outputs::hand_back(earlier, gradient);
    }

    KILN_DEVICE void flush(const TrainArgs& /*args*/) {}
};

template <class Outputs, class Node, class... Later>
struct TrainedNodes<Outputs, Node, Later...> {
    Node node;
    TrainedNodes<Outputs, Later...> later;

    template <class Pass, class Earlier>
    KILN_DEVICE void run(Pass& pass, Earlier& earlier) {
        node.run(pass, earlier, later);
    }

    KILN_DEVICE void flush(const TrainArgs& args) {
        node.flush(args);
        later.flush(args);
    }
};

/// Takes the place of a `Chain`. Of the features' steps of 16 columns, only those of `TableSteps` lead to parameters.
template <u64 TableSteps, class Outputs, class... Nodes>
struct TrainedGraph {
    TrainedNodes<Outputs, Nodes...> nodes;

    template <class Pass, int Features, int Tiles>
    KILN_DEVICE void run_whole(Pass& pass, Operand<Features> (&features)[Tiles]) {
        NoValue none;
        Value<NoValue, StoredPair, Features, Tiles> first(none);
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) first.tiles[tile] = features[tile];
        nodes.run(pass, first);

        const TrainArgs& args = pass.args;
        if (args.output.data == nullptr) return;
#pragma unroll
        for (int step = 0; step < Features / kStepDepth; ++step) {
            if ((TableSteps >> step & 1) == 0 && args.input_gradient.data == nullptr) continue;
#pragma unroll
            for (int tile = 0; tile < Tiles; ++tile) {
                const FloatPair* pairs = first.gradient[tile].pairs + 4 * step;
                const Tile<FloatPair, kStepDepth> part = {{pairs[0], pairs[1], pairs[2], pairs[3]}};
                store_columns<Features>(args, scaled(part, args.weight), pass.row + tile * kTileRows,
                                        step * kStepDepth);
            }
        }
    }

    template <class Pass>
    KILN_DEVICE void flush(const Pass& pass, GradientTarget& /*target*/) {
        nodes.flush(pass.args);
    }
};

}  // namespace kiln::device
