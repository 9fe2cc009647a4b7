// Several MLPs in one launch. The values between them stay in registers, in fp32.
#pragma once

#include "mlp.cuh"
#include "pieces.cuh"

namespace kiln::device {

/// A destination for an MLP's last layer.
template <int Columns, int Tiles>
struct IntoTiles {
    Tile<FloatPair, Columns> (&tiles)[Tiles];

    template <class Kind, class Sums>
    KILN_DEVICE void store(const Sums (&sums)[Tiles], int /*first_row*/, int /*first_column*/) const {
        activate_tiles<Kind, Stored>(sums, tiles);
    }
};

template <class Inputs, int Columns, class Layers>
struct MlpNode {
    static constexpr int kColumns = Columns;

    template <class Mma, class Weights, class Earlier, int Tiles>
    static KILN_DEVICE void evaluate(Weights& weights, Earlier& earlier, Tile<FloatPair, Columns> (&value)[Tiles]) {
        Operand<Inputs::kColumns> inputs[Tiles];
        Inputs::join(earlier, inputs);
        Layers::template run<Mma>(weights, inputs, inputs, IntoTiles<Columns, Tiles>{value}, 0);
    }
};

template <class Inputs, class Kind>
struct ActivationNode {
    static constexpr int kColumns = Inputs::kTileColumns;

    template <class Mma, class Weights, class Earlier, int Tiles>
    static KILN_DEVICE void evaluate(Weights& /*weights*/, Earlier& earlier,
                                     Tile<FloatPair, kColumns> (&value)[Tiles]) {
        Inputs::join(earlier, value);
        activate_tiles<Kind, Stored>(value, value);
    }
};

/// Takes the place of an `Mlp`.
template <class Outputs, class... Nodes>
struct FusedGraph {
    template <class Mma, class Weights, int Features, int Tiles, class Destination>
    static KILN_DEVICE void run(Weights& weights, const Operand<Features> (&features)[Tiles],
                                const Operand<Features> (&/*own*/)[Tiles], const Destination& destination,
                                int first_row) {
        NoValue none;
        Value<NoValue, StoredPair, Features, Tiles> first(none);
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) first.tiles[tile] = features[tile];
        Tile<FloatPair, Outputs::kTileColumns> outputs[Tiles];
        evaluate<Mma, Nodes...>(weights, first, outputs);
        destination.template store<activations::None>(outputs, first_row, 0);
    }

private:
    template <class Mma, class Node, class... Later, class Weights, class Earlier, class Results>
    static KILN_DEVICE void evaluate(Weights& weights, Earlier& earlier, Results& outputs) {
        Value<Earlier, FloatPair, Node::kColumns, Earlier::kTiles> own(earlier);
        Node::template evaluate<Mma>(weights, earlier, own.tiles);
        if constexpr (sizeof...(Later) > 0) {
            evaluate<Mma, Later...>(weights, own, outputs);
        } else {
            Outputs::join(own, outputs);
        }
    }
};

}  // namespace kiln::device
