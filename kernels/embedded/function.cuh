// A model as a function inside a user's kernel. It needs only the warp, or the thread: weights come from global memory.
#pragma once

#include "arguments.cuh"
#include "embedded/thread_mlp.cuh"
#include "mlp.cuh"
#include "tile_rows.cuh"

namespace kiln::device {

/// Who makes a call: all the lanes of a warp together, or any thread by itself.
enum class Caller { warp, thread };

template <class Precision>
class GlobalWeights {
public:
    using Element = Precision;

    KILN_DEVICE explicit GlobalWeights(const Element* weights) : first_(weights) {}

    KILN_DEVICE void rewind() { position_ = 0; }

    KILN_DEVICE const Element* next(int elements) {
        position_ += elements;
        return first_ + (position_ - elements);
    }

private:
    const Element* first_;
    int position_ = 0;
};

/// The inputs of one part, which the lane holds.
template <int Inputs, bool Unrolled, class Element, Caller By>
struct GivenRow {
    using Scalar = float;
    static constexpr bool kUnrolled = Unrolled;
    static constexpr bool kIsAlone = By == Caller::thread;

    const Element* tables;
    float max_level;
    const float* level_weights;
    float values[Inputs];

    [[nodiscard]] KILN_DEVICE float input(int column) const { return values[column]; }
};

template <int Count>
KILN_DEVICE void copy(const float* from, float* to) {
#pragma unroll
    for (int i = 0; i < Count; ++i) to[i] = from[i];
}

template <int Count>
KILN_DEVICE void copy_if(bool condition, const float* from, float* to) {
#pragma unroll
    for (int i = 0; i < Count; ++i) to[i] = condition ? from[i] : to[i];
}

/// Some columns of the row of values that a lane holds, side by side.
template <Piece... Each>
struct RowPieces {
    static constexpr int kColumns = (Each.count + ...);

    template <bool Unrolled, class Element, Caller By = Caller::warp>
    static KILN_DEVICE auto row_of(const EmbeddedArgs& args, const float* values) {
        GivenRow<kColumns, Unrolled, Element, By> row{
            static_cast<const Element*>(args.tables), args.max_level, args.level_weights, {}};
        int column = 0;
        ((copy<Each.count>(values + Each.first, row.values + column), column += Each.count), ...);
        return row;
    }

    static KILN_DEVICE void add_to(float* sums, const float* terms) {
        ((add<Each.count>(terms, sums + Each.first), terms += Each.count), ...);
    }

private:
    template <int Count>
    static KILN_DEVICE void add(const float* terms, float* sums) {
#pragma unroll
        for (int i = 0; i < Count; ++i) sums[i] += terms[i];
    }
};

struct FloatSink {
    float* values;

    KILN_DEVICE void put(int column, float value) const { values[column] = value; }
};

/// A destination for the last layer.
template <int Columns, class Element>
struct ToQueue {
    TileQueue<Tile<FloatPair, Columns>>& queue;

    template <class Kind, class Sum, int Tiles>
    KILN_DEVICE void store(const Tile<Sum, Columns> (&sums)[Tiles], int /*first_row*/, int /*first_column*/) const {
        Tile<FloatPair, Columns> values[Tiles];
        activate_tiles<Kind, Element>(sums, values);
        queue.push(values);
    }
};

template <int Count>
KILN_DEVICE void fill(float (&values)[Count], float value) {
#pragma unroll
    for (float& element : values) element = value;
}

KILN_DEVICE const void* pointer_from_lane(const void* pointer, int lane) {
    u32 words[2];
    memcpy(words, static_cast<const void*>(&pointer), sizeof words);
#pragma unroll
    for (u32& word : words) word = __shfl_sync(kAllLanes, word, lane);
    memcpy(static_cast<void*>(&pointer), words, sizeof words);
    return pointer;
}

/// The lanes of a warp share the weights that they read, so those with other weights must wait.
template <class Work>
KILN_DEVICE void take_turns(const EmbeddedArgs& own, bool waits, const Work& work) {
#pragma unroll 1
    for (u32 waiting = __ballot_sync(kAllLanes, waits); waiting != 0; waiting = __ballot_sync(kAllLanes, waits)) {
        const int leader = __ffs(static_cast<int>(waiting)) - 1;
        EmbeddedArgs args = own;
        args.weights = pointer_from_lane(own.weights, leader);
        args.tables = pointer_from_lane(own.tables, leader);
        args.level_weights = static_cast<const float*>(pointer_from_lane(own.level_weights, leader));
        const bool is_mine = waits && args.weights == own.weights && args.tables == own.tables &&
                             args.level_weights == own.level_weights;
        work(args, is_mine);
        waits = waits && !is_mine;
    }
}

/// Calls `work(args, is_mine)` once for each model and instance that the active lanes name. Those that name a model of
/// another config, or no instance, take no part.
template <class Model, Caller By, class Params, class Work>
KILN_DEVICE void for_each_params(const Params& params, float last_input, bool active, const Work& work) {
    static_assert(sizeof(Params) == sizeof(EmbeddedArgs));
    EmbeddedArgs own;
    memcpy(static_cast<void*>(&own), &params, sizeof own);
    bool waits = active && own.layout == Model::kLayout;
    if constexpr (Model::kInstances != 0) {
        waits = waits && is_index(last_input, Model::kInstances);
        const i64 instance = waits ? __float2int_rd(last_input) : 0;
        own.weights = static_cast<const char*>(own.weights) + instance * Model::kWeightBytes;
        own.tables = static_cast<const char*>(own.tables) + instance * Model::kTableBytes;
    }
    if constexpr (By == Caller::thread) {
        if (waits) work(own, true);
    } else {
        take_turns(own, waits, work);
    }
}

template <class Part>
using FeatureTile = Operand<Part::Encoding::kWidth, typename Part::Element>;

template <class Part, class Row>
KILN_DEVICE void encode_tiles(const Row& row, FeatureTile<Part> (&tiles)[2]) {
    PairedSink<Part::Encoding::kWidth, PairOf<typename Part::Element>> sink;
    Part::Encoding::encode(row, 0, sink);
    row_to_tiles(sink.pairs, tiles);
}

template <class Part>
KILN_DEVICE auto weights_of(const EmbeddedArgs& args) {
    return ptx::unknown(static_cast<const typename Part::Element*>(args.weights) + Part::kWeightOffset);
}

/// A row of values as `ThreadMlp` takes it.
template <class Part>
struct ThreadRow {
    static constexpr int kFeatures = Part::Encoding::kWidth;

    float values[kFeatures + Part::kWidestLayer] = {};

    /// Takes a feature.
    KILN_DEVICE void put(int column, float value) { values[column] = widen(to_stored<typename Part::Element>(value)); }
};

/// Works out a subgraph's outputs among the lane's `values`. `Part` has `Element`, `Encoding`, `Inputs`, `kOutputs`,
/// `kUnrolled` and `kTiles`. Unless that is 0, also `kWeightOffset`, and either `Mma`, `Weights` and `Network` for
/// a warp, or `ThreadNetwork` and `kWidestLayer`.
template <class Part, Caller By = Caller::warp>
KILN_DEVICE void evaluate_part(const EmbeddedArgs& args, float* values) {
    constexpr int kOutputs = Part::kOutputs.count;
    const auto row = Part::Inputs::template row_of<Part::kUnrolled, typename Part::Element, By>(args, values);
    Floats<kOutputs> outputs;
    if constexpr (Part::kTiles == 0) {
        FloatSink sink{outputs.at};
        Part::Encoding::encode(row, 0, sink);
    } else if constexpr (By == Caller::thread) {
        ThreadRow<Part> own;
        Part::Encoding::encode(row, 0, own);
        Part::ThreadNetwork::template evaluate<ThreadRow<Part>::kFeatures>(weights_of<Part>(args), own.values);
        copy<kOutputs>(own.values + own.kFeatures, outputs.at);
    } else {
        constexpr int kPadded = padded(kOutputs);
        TileQueue<FeatureTile<Part>> features;
        TileQueue<Tile<FloatPair, kPadded>> results;
        encode_tiles<Part>(row, features.tiles);
#pragma unroll 1
        for (int done = 0; done < 2; done += Part::kTiles) {
            typename Part::Weights weights(weights_of<Part>(args));
            FeatureTile<Part> taken[Part::kTiles];
            features.pop(taken);
            Part::Network::template run<typename Part::Mma>(weights, taken, taken,
                                                            ToQueue<kPadded, typename Part::Element>{results}, 0);
        }
        tiles_to_row(results.tiles, outputs.at);
    }
    copy<kOutputs>(outputs.at, values + Part::kOutputs.first);
}

/// A model's subgraphs, in order.
template <class... Parts>
struct EmbeddedParts {};

template <Caller By, class... Parts>
KILN_DEVICE void evaluate_parts(EmbeddedParts<Parts...> /*parts*/, const EmbeddedArgs& args, float* values) {
    (evaluate_part<Parts, By>(args, values), ...);
}

/// `Model` has `kLayout`, `Parts` and `kColumns`, the length of a lane's row of values, which ends with the outputs.
/// Unless its `kInstances` is 0, each next one's copies lie `kWeightBytes` and `kTableBytes` further on.
/// An inactive lane works on zeros, whatever it was given.
template <class Model, Caller By, class Params, int Inputs, int Outputs>
KILN_DEVICE void evaluate(const Params& params, const float (&input)[Inputs], float (&output)[Outputs], bool active) {
    fill(output, active ? not_a_number() : 0.0F);
    for_each_params<Model, By>(params, input[Inputs - 1], active, [&](const EmbeddedArgs& args, bool is_mine) {
        float values[Model::kColumns] = {};
        copy_if<Inputs>(is_mine, input, values);
        evaluate_parts<By>(typename Model::Parts{}, args, values);
        copy_if<Outputs>(is_mine, values + (Model::kColumns - Outputs), output);
    });
}

}  // namespace kiln::device
