// A model as a function inside a user's kernel. It needs only the warp: weights come from global memory.
#pragma once

#include "arguments.cuh"
#include "embedded/rows.cuh"
#include "mlp.cuh"

namespace kiln::device {

class GlobalWeights {
public:
    KILN_DEVICE explicit GlobalWeights(const Stored* weights) : first_(weights) {}

    KILN_DEVICE void rewind() { position_ = 0; }

    KILN_DEVICE const Stored* next(int elements) {
        position_ += elements;
        return first_ + (position_ - elements);
    }

private:
    const Stored* first_;
    int position_ = 0;
};

/// A row that the caller holds. An inactive lane encodes zeros, whatever it was given.
template <int Inputs, bool Unrolled>
struct GivenRow {
    using Scalar = float;
    static constexpr bool kUnrolled = Unrolled;

    const Stored* tables;
    float max_level;
    float values[Inputs];

    KILN_DEVICE GivenRow(const EmbeddedArgs& args, const float (&given)[Inputs], bool active)
        : tables(static_cast<const Stored*>(args.tables)), max_level(args.max_level) {
#pragma unroll
        for (int i = 0; i < Inputs; ++i) values[i] = active ? given[i] : 0.0F;
    }

    [[nodiscard]] KILN_DEVICE float input(int column) const {
        return values[column];
    }
};

struct FloatSink {
    float* values;

    KILN_DEVICE void put(int column, float value) const { values[column] = value; }
};

/// A destination for the last layer.
template <int Columns>
struct ToQueue {
    TileQueue<Tile<FloatPair, Columns>>& queue;

    template <class Kind, class Sum, int Tiles>
    KILN_DEVICE void store(const Tile<Sum, Columns> (&sums)[Tiles], int /*first_row*/, int /*first_column*/) const {
        Tile<FloatPair, Columns> values[Tiles];
        activate_tiles<Kind>(sums, values);
        queue.push(values);
    }
};

template <int Count>
KILN_DEVICE void fill(float (&values)[Count], float value) {
#pragma unroll
    for (float& element : values) element = value;
}

template <int Count>
KILN_DEVICE void copy_if(bool condition, const float (&from)[Count], float (&to)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; ++i) to[i] = condition ? from[i] : to[i];
}

KILN_DEVICE const void* pointer_from_lane(const void* pointer, int lane) {
    u32 words[2];
    memcpy(words, static_cast<const void*>(&pointer), sizeof words);
#pragma unroll
    for (u32& word : words) word = __shfl_sync(kAllLanes, word, lane);
    memcpy(static_cast<void*>(&pointer), words, sizeof words);
    return pointer;
}

/// The lanes of a warp share the weights that they read. So this calls `work(args, is_mine)` once for each model that
/// the active lanes name. Those that name a model of another config take no part.
template <class Model, class Params, class Work>
KILN_DEVICE void for_each_params(const Params& params, bool active, const Work& work) {
    static_assert(sizeof(Params) == sizeof(EmbeddedArgs));
    EmbeddedArgs own;
    memcpy(static_cast<void*>(&own), &params, sizeof own);
    bool waits = active && own.layout == Model::kLayout;
#pragma unroll 1
    for (u32 waiting = __ballot_sync(kAllLanes, waits); waiting != 0; waiting = __ballot_sync(kAllLanes, waits)) {
        const int leader = __popc((waiting - 1) & ~waiting);
        EmbeddedArgs args = own;
        args.weights = pointer_from_lane(own.weights, leader);
        args.tables = pointer_from_lane(own.tables, leader);
        const bool is_mine = waits && args.weights == own.weights && args.tables == own.tables;
        work(args, is_mine);
        waits = waits && !is_mine;
    }
}

template <class Model, class Row>
KILN_DEVICE void encode_tiles(const Row& row, Operand<Model::Encoding::kWidth> (&tiles)[2]) {
    PairedSink<Model::Encoding::kWidth> sink;
    Model::Encoding::encode(row, 0, sink);
    row_to_tiles(sink.pairs, tiles);
}

/// `Model` has `Encoding`, `kLayout`, `kUnrolled` and `kTiles`. Unless that is 0, also `Mma`, `Weights`, `Network`.
template <class Model, class Params, int Inputs, int Outputs>
KILN_DEVICE void evaluate(const Params& params, const float (&input)[Inputs], float (&output)[Outputs], bool active) {
    fill(output, active ? not_a_number() : 0.0F);
    for_each_params<Model>(params, active, [&](const EmbeddedArgs& args, bool is_mine) {
        const GivenRow<Inputs, Model::kUnrolled> row(args, input, is_mine);
        float values[Outputs];
        if constexpr (Model::kTiles == 0) {
            FloatSink sink{values};
            Model::Encoding::encode(row, 0, sink);
        } else {
            constexpr int kPadded = (Outputs + 15) / 16 * 16;
            TileQueue<Operand<Model::Encoding::kWidth>> features;
            TileQueue<Tile<FloatPair, kPadded>> results;
            encode_tiles<Model>(row, features.tiles);
#pragma unroll 1
            for (int done = 0; done < 2; done += Model::kTiles) {
                typename Model::Weights weights(ptx::unknown(static_cast<const Stored*>(args.weights)));
                Operand<Model::Encoding::kWidth> taken[Model::kTiles];
                features.pop(taken);
                Model::Network::template run<typename Model::Mma>(weights, taken, taken, ToQueue<kPadded>{results}, 0);
            }
            tiles_to_row(results.tiles, values);
        }
        copy_if(is_mine, values, output);
    });
}

}  // namespace kiln::device
