// How a subgraph's parameters lie in their working copy, and its values on the tape and in scratch.
#pragma once

#include "arguments.cuh"
#include "stages/architecture.hpp"
#include "stages/sizes.hpp"
#include "stages/subgraph.hpp"

#include <algorithm>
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
    std::size_t matrix = 0;  ///< These two are as in `NetworkStage`.
    int weight_bytes = 0;

    int input_slot = 0;  ///< These three are for a segment, whose ends come from the tape in global memory.
    int gradient_slot = 0;
    int cost = 0;
};

/// How the features reach a fused stage.
enum class RowSource { encoded, direct, taped };

struct PlanLayout {
    Subgraph subgraph;
    Architecture architecture;
    Operation operation = Operation::inference;
    PlanKind kind = PlanKind::encoding;
    Instruction instruction = Instruction::none;
    bool half_sums = false;
    bool unrolled_encoding = false;
    RowSource source = RowSource::taped;
    bool counts_rows = false;         ///< Its kernels read the number of rows from device memory.
    int instance_granule = 1;         ///< In scratch, each instance's rows are padded to a multiple of this.
    bool has_global_weights = false;  ///< Each warp reads them from global memory, where they lie in fragments.
    int element_bytes = 0;            ///< Of the working copies and of the tape.
    std::vector<MatrixPlan> matrices;
    std::int64_t matrix_elements = 0;
    std::optional<std::int64_t> gain_offset;  ///< In the working copy, if its transposed matrices have gains.
    int embedded_tiles = 0;                   ///< That go through the layers at once in a user's kernel.

    int tile_slots = 0;  ///< Of the tape in global memory.
    std::vector<TapedLayer> taped;
    int float_columns = 0;            ///< Of fp32 scratch, for predictions and the gradient of the features.
    bool has_factor_columns = false;  ///< Among those, after the features: the gradient of each grid under a product.
    int input_columns = 0;            ///< After those, for the gradient of the inputs.
    std::vector<int> first_gathered;  ///< For each grid, as in `GridShape`.
    std::vector<GridChoices> grid_choices;
    int gathered_columns = 0;
    int sorted_bytes = 0;                ///< Of scratch for each row: for binning, or in training for sorted updates.
    std::int64_t least_sorted_rows = 0;  ///< A smaller chunk goes without.
    int binned_dims = 0;                 ///< Of the position by which rows are binned. 0 if they never are.
    device::ParamRun sorted_params;      ///< Levels whose every gradient the sorted sums can store.
    int fixed_point_levels = 0;
    std::int64_t fixed_point_words = 0;

    [[nodiscard]] bool is_training() const {
        return operation == Operation::training || operation == Operation::second_order;
    }

    /// Whether any grid is not looked up ahead.
    [[nodiscard]] bool looks_up_in_place() const { return std::ranges::count(first_gathered, -1) != 0; }

    [[nodiscard]] bool is_second_order() const { return operation == Operation::second_order; }
    [[nodiscard]] std::string_view order_type() const { return is_second_order() ? "SecondOrder" : "FirstOrder"; }

    /// Every this many tiles hold rows. Any between them hold tangents.
    [[nodiscard]] int tile_stride() const { return is_second_order() ? 2 : 1; }

    /// The first such matrix from number `from` on.
    [[nodiscard]] const MatrixPlan& matrix(std::size_t layer, MatrixRole role, std::size_t from = 0) const;

    /// The last layer of an MLP always sums in fp32, so that outputs have the same range on every GPU.
    [[nodiscard]] bool has_half_sums(const MatrixPlan& one) const {
        return half_sums && (one.role != MatrixRole::forward || !subgraph.layers[one.layer].is_last());
    }
};

/// A matrix's true shape, and where it starts among its layer's columns.
struct MatrixShape {
    int outputs = 0;
    int inputs = 0;
    int first_column = 0;
};

MatrixShape shape_of(const Layer& layer, MatrixRole role);

std::string_view name_of(Operation operation);
std::string_view name_of(PlanKind kind);
std::string_view name_of(Instruction instruction);

}  // namespace kiln::detail
