// A graph with what each node computes, and its parameters laid out.
#pragma once

#include "graph/graph.hpp"
#include "ops/encoding.hpp"
#include "ops/loss.hpp"
#include "ops/mlp.hpp"

#include <span>
#include <string>
#include <variant>
#include <vector>

namespace kiln::detail {

enum class Precision { fp16, fp32, bf16 };
enum class Accumulate { automatic, fp32, fp16 };

/// The values of one input that every node sees as 0 and 1.
struct InputRange {
    float low = 0;
    float high = 1;

    [[nodiscard]] bool is_unit() const { return low == 0 && high == 1; }
    [[nodiscard]] float scale() const { return 1 / (high - low); }
};

/// An input has none.
using Operator = std::variant<std::monostate, Encoding, Mlp>;

/// An encoding of some values. Its own inputs count among their columns.
struct Features {
    Encoding encoding;
    Slices inputs;
};

struct ParamRange {
    std::int64_t first = 0;
    std::int64_t end = 0;
};

/// A bit for each of a model's outputs, in their order.
using OutputSet = std::uint64_t;

/// The one set that stands for them all.
constexpr OutputSet kAllOutputs = ~OutputSet{0};

/// Parameters, and the outputs whose gradients train them. Frozen ones have none.
struct TrainedRange : ParamRange {
    OutputSet outputs = 0;
};

struct ModelGraph : Graph {
    std::vector<Operator> operators;       ///< One for each node.
    std::vector<Layer> layers;             ///< Of every MLP, in node order.
    std::vector<InputRange> input_ranges;  ///< One for each column of the inputs, or none if all are the unit range.
    Precision precision = Precision::fp16;
    Accumulate accumulate = Accumulate::automatic;
    bool deterministic = false;
    Loss loss;
    int n_instances = 1;
    std::int64_t instance_params = 0;  ///< Offsets are those of the first instance, and each next one lies so far on.
    std::int64_t n_params = 0;
    int n_level_weights = 0;

    /// Returns its number.
    std::size_t add(Node node, Operator op);

    [[nodiscard]] bool has_instances() const { return instance_node.has_value(); }
    [[nodiscard]] int instance_column() const { return input_column(whole(instance_node.value())); }
    /// The matrices in node order, then the biases, the projections and the tables.
    void lay_out_params();

    /// Null for a node of another kind.
    [[nodiscard]] const Encoding* encoding(std::size_t node) const { return std::get_if<Encoding>(&operators[node]); }
    [[nodiscard]] const Mlp* mlp(std::size_t node) const { return std::get_if<Mlp>(&operators[node]); }

    /// None, unless it is an MLP.
    [[nodiscard]] std::span<const Layer> layers_of(std::size_t node) const;

    /// Whether it has parameters, and training leaves them alone.
    [[nodiscard]] bool is_frozen(std::size_t node) const;

    /// Whether an MLP that reads this pads it as the encoding itself would, rather than with ones.
    [[nodiscard]] bool is_one_encoding(std::span<const Slice> slices) const;

    /// What the first layer of an MLP with these inputs takes, padding included.
    [[nodiscard]] Features mlp_features(const Slices& slices) const;

    /// The same for a node that is an MLP. Of an encoding, itself.
    [[nodiscard]] Features features_of(std::size_t node) const;

    /// Of a column of any node. Only inputs have other ranges than the unit one.
    [[nodiscard]] InputRange range_of(std::size_t node, int column) const;
};

/// Every grid, in parameter order. Each holds a `Grid`.
std::vector<const Encoding*> grids_of(const ModelGraph& model);

/// Calls `visit(part)` for each part of one kind, in parameter order.
template <class Part, class Model, class Visit>
void for_each_part_in(Model& model, const Visit& visit) {
    for (auto& op : model.operators) {
        if (auto* tree = std::get_if<Encoding>(&op)) for_each_part<Part>(*tree, visit);
    }
}

/// How a column of the inputs is read. A grid with `fixed_point_pos` takes its 32 bits as an integer.
struct InputUse {
    bool as_float = false;
    bool as_integer = false;
    int n_indices = 0;  ///< If it names an entry of an Embedding, or an instance: how many are valid.
};

std::vector<InputUse> input_uses(const ModelGraph& model);

/// One instance's part of the flat vector, in order: each matrix, each layer's biases, each projection, and each level
/// of each grid.
std::vector<NamedBlock> blocks_of(const ModelGraph& model);

/// One instance's part of the flat vector, in order. Neighbours differ in their outputs.
std::vector<TrainedRange> trained_ranges(const ModelGraph& model);

/// A run of the first instance's part of a flat vector, and then the same run of each other's.
template <class T>
std::vector<T> of_every_instance(const ModelGraph& model, std::span<const T> vector, std::int64_t first,
                                 std::int64_t count) {
    std::vector<T> values;
    for (int instance = 0; instance < model.n_instances; ++instance) {
        const auto run = vector.subspan(instance * model.instance_params + first, count);
        values.insert(values.end(), run.begin(), run.end());
    }
    return values;
}

/// The range that holds a parameter.
const TrainedRange& range_holding(std::span<const TrainedRange> ranges, std::int64_t param);

/// Why training should not start from this model's initial values. Empty if it may.
std::string new_model_problem(const ModelGraph& model);

/// How many parameters belong to matrices. They come first in the flat vector.
std::int64_t n_matrix_params(const ModelGraph& model);

/// How many belong to matrices, and to the biases and projections that follow them. The grids come last.
std::int64_t n_network_params(const ModelGraph& model);

std::string_view name_of(Precision precision);

}  // namespace kiln::detail
