// Which kernels run a model on an architecture, and how its parameters lie in their working copy.
#pragma once

#include "arguments.cuh"
#include "config/spec.hpp"
#include "plan/architecture.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

enum class Operation {
    inference,
    training,      ///< Both a step with a loss and a backward pass from the caller's gradient.
    second_order,  ///< The backward pass of that.
    embedded,      ///< A function in a user's kernel, which has no stages.
};

constexpr std::size_t kOperations = 4;

enum class PlanKind {
    encoding,  ///< No network.
    resident,  ///< The network is one launch, with all weights in shared memory.
    streamed,  ///< The network is one launch, with weights passing through shared memory.
    layered,   ///< A launch a layer.
};

enum class Instruction { none, mma_sync, wgmma, fma };

enum class MatrixRole {
    forward,
    backward,  ///< Transposed, and leading to the layer before.
    skip,      ///< Transposed, and leading to the features.
};

/// A layer as kernels see it: padded with zeros, cut into bands of outputs, and each band into panels of inputs.
struct MatrixPlan {
    std::size_t layer = 0;
    MatrixRole role = MatrixRole::forward;
    int inputs = 0;
    int band_outputs = 0;
    int bands = 1;
    int panel_depth = 0;
    int panel_stride = 0;          ///< Elements from one panel to the next.
    std::int64_t offset = 0;       ///< In the working copy of the matrices.
    std::int64_t bias_offset = 0;  ///< Also there. Biases follow all the matrices of their stage.
    int bias_stride = 0;           ///< Elements from one band's biases to the next. 0 if there are none.

    [[nodiscard]] int panels() const;
    [[nodiscard]] std::int64_t elements() const { return std::int64_t{panels()} * panel_stride; }
};

/// How a team shares a weight gradient: each warp or warpgroup sums a subtile, and a split of them covers the matrix.
struct SubtilePlan {
    int outputs = 0;
    int inputs = 0;
    int subtiles_down = 0;
    int subtiles_across = 0;
    bool by_warpgroup = false;
    bool swapped = false;  ///< The inputs take the long side of a warpgroup's MMA.
};

/// Where training keeps a layer's values in each record of a tape.
struct TapedLayer {
    int input_slot = 0;
    int slope_slot = 0;
    int gradient_slot = 0;
    bool is_joint = true;      ///< Its input is kept, and so is the gradient of the layer before.
    SubtilePlan subtile = {};  ///< Only if the tape is in shared memory.
};

/// Layers whose weight gradients a block sums in its registers, from a tape in shared memory.
struct SummedLayers {
    std::size_t first_layer = 0;
    std::vector<Layer> shapes = {};  ///< Theirs, or that of a piece of one wide layer.
    std::vector<TapedLayer> taped = {};
    int team = 0;  ///< The threads that share their records.
    int tiles = 0;
    int record_slots = 0;
    bool has_ones = false;
    int tape_offset = 0;     ///< In shared memory, after the weights.
    std::size_t matrix = 0;  ///< These two are as in `Stage`.
    int weight_bytes = 0;

    int input_slot = 0;  ///< These three are for a segment, whose ends come from the tape in global memory.
    int gradient_slot = 0;
    int cost = 0;
};

/// How the features reach a fused stage.
enum class RowSource { encoded, direct, taped };

enum class StageKind {
    local_gather,
    gather,
    encode,
    encode_tangents,
    fused,
    layer,
    chain,
    segments,
    seed,
    tape_gradients,
    settle_network,
    factor_gradients,
    bound_levels,
    local_scatter,
    scatter,
    settle_levels,
    input_gradient
};
enum class Destination {
    output,
    columns,
    tape,
    tape_with_slopes,
    tape_through_slopes,
    feature_gradient,
    feature_gradient_sum
};

/// What a call must ask for, for a stage to run.
enum class Purpose { always, predictions, feature_gradient, param_gradients, input_gradient };

/// One launch.
struct Stage {
    StageKind kind = StageKind::encode;
    std::string kernel;  ///< Stages that do the same work share one.
    Purpose purpose = Purpose::always;
    int threads = 0;  ///< A block.
    int blocks = 1;   ///< That registers must leave room for on a multiprocessor.
    int team = 0;     ///< The most rows that a team of a block takes in a round.
    int shared_bytes = 0;
    int parts = 0;                              ///< The squares of `tape_gradients`.
    std::vector<device::LevelJob> levels = {};  ///< Of a launch over grid levels.
    std::int64_t large_batch = 0;               ///< Copying a level to shared memory pays from this many rows on.
    std::size_t small_batch_jobs = 0;           ///< How many of `levels` run, from the first.
    std::size_t large_batch_jobs = 0;

    int tiles = 2;           ///< Of a warp's two, how many go through the network at once.
    std::size_t matrix = 0;  ///< The first that it multiplies by.
    int weight_bytes = 0;    ///< All of them, or one panel if they are streamed.
    int panels = 0;          ///< 0 unless they are streamed.

    Destination destination = Destination::output;
    int columns = 0;  ///< That it writes there.
    int input_slot = 0;
    int output_slot = 0;
    int slope_slot = 0;

    std::vector<SummedLayers> summed = {};  ///< All of a chain's layers, or none, or the segments.

    [[nodiscard]] std::size_t jobs(std::int64_t rows) const {
        return rows < large_batch ? small_batch_jobs : large_batch_jobs;
    }
};

struct Plan {
    Architecture architecture;
    Operation operation = Operation::inference;
    PlanKind kind = PlanKind::encoding;
    Instruction instruction = Instruction::none;
    bool half_sums = false;
    bool unrolled_encoding = false;
    RowSource source = RowSource::taped;
    int element_bytes = 0;  ///< Of the working copies and of the tape.
    std::vector<MatrixPlan> matrices;
    std::int64_t matrix_elements = 0;
    std::optional<std::int64_t> gain_offset;  ///< In the working copy, if its transposed matrices have gains.
    std::vector<Stage> stages;

    int tile_slots = 0;  ///< Of the tape in global memory.
    std::vector<TapedLayer> taped;
    int float_columns = 0;            ///< Of fp32 scratch, for predictions and the gradient of the features.
    int input_columns = 0;            ///< After those, for the gradient of the inputs.
    std::vector<int> first_gathered;  ///< For each grid, as in `GridShape`.
    int gathered_columns = 0;
    int fixed_point_levels = 0;
    std::int64_t fixed_point_words = 0;

    [[nodiscard]] bool is_training() const {
        return operation == Operation::training || operation == Operation::second_order;
    }

    /// Every this many tiles hold rows. Any between them hold tangents.
    [[nodiscard]] int tile_stride() const { return operation == Operation::second_order ? 2 : 1; }

    /// The first such matrix from number `from` on.
    [[nodiscard]] const MatrixPlan& matrix(std::size_t layer, MatrixRole role, std::size_t from = 0) const;

    /// The first stage of each kernel.
    [[nodiscard]] std::vector<const Stage*> distinct_stages() const;

    [[nodiscard]] bool has_stage(StageKind stage_kind) const;
};

/// Overrules the planner, so that tests reach every path with small models. What cannot fit is ignored.
struct PlanChoices {
    PlanKind at_least = PlanKind::encoding;
    bool encode_apart = false;
    bool global_tape = false;
    std::size_t longest_segment = SIZE_MAX;  ///< With a global tape. With 0, squares are summed straight from that.
    bool always_gather = false;              ///< Whatever the tables are like.
    bool global_scatter = false;
    std::optional<int> level_bytes = {};  ///< The shared memory for a grid level. With it, small batches use that too.
    bool one_unit = false;                ///< For all the stages, where units cannot compile side by side.
    std::optional<int> tiles = {};
};

Plan make_plan(Operation operation, const Spec& spec, const Architecture& architecture,
               const PlanChoices& choices = {});

/// Why a user's kernel cannot hold this model. Empty if it can.
std::string embedding_problem(const Spec& spec);

/// Consecutive layers that are alike, and so can be one loop. The first and the last layer stand alone.
struct LayerRun {
    std::size_t first = 0;
    std::size_t count = 1;
};

std::vector<LayerRun> layer_runs(const Spec& spec, std::size_t longest = SIZE_MAX);

/// The widths of the runs together, which is what a fused kernel's compile time grows with.
int unrolled_columns(const Spec& spec);

/// A matrix's true shape, and where it starts among its layer's columns.
struct MatrixShape {
    int outputs = 0;
    int inputs = 0;
    int first_column = 0;
};

MatrixShape shape_of(const Layer& layer, MatrixRole role);

/// The last layer always sums in fp32, so that outputs have the same range on every GPU.
bool has_half_sums(const Spec& spec, const Plan& plan, const MatrixPlan& matrix);

/// Where each grid starts in the working copy of the tables, in the order of `grids_of`, and then where they end.
std::vector<std::int64_t> table_offsets(const Spec& spec);

std::string_view name_of(Precision precision);
std::string_view name_of(Operation operation);
std::string_view name_of(PlanKind kind);
std::string_view name_of(Instruction instruction);

}  // namespace kiln::detail
