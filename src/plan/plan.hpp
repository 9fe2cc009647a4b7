// Which kernels run a model on an architecture, and how its parameters lie in their working copy.
#pragma once

#include "config/spec.hpp"
#include "plan/architecture.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

enum class PlanKind {
    encoding,  ///< No network.
    resident,  ///< The network is one launch, with all weights in shared memory.
    streamed,  ///< The network is one launch, with weights passing through shared memory.
    layered,   ///< A launch a layer.
};

enum class Instruction { none, mma_sync, wgmma, fma };

/// A layer as kernels see it: padded with zeros, cut into bands of outputs, and each band into slabs of inputs.
struct MatrixPlan {
    std::size_t layer = 0;
    bool transposed = false;  ///< For the backward pass.
    int inputs = 0;
    int band_outputs = 0;
    int bands = 1;
    int slab_depth = 0;
    int slab_stride = 0;      ///< Elements from one slab to the next.
    std::int64_t offset = 0;  ///< In the working copy of the matrices.

    [[nodiscard]] int slabs() const;
    [[nodiscard]] std::int64_t elements() const { return std::int64_t{slabs()} * slab_stride; }
};

/// How a block's warps share a weight gradient: each sums a patch of 16 x 16 blocks, and a crew covers the matrix.
struct PatchPlan {
    int down = 0;
    int across = 0;
    int crew_down = 0;
    int crew_across = 0;
};

/// Where training keeps a layer's values in each record of the tape.
struct TapedLayer {
    int input_slot = 0;
    int slope_slot = 0;
    int gradient_slot = 0;
    PatchPlan patch = {};  ///< Only if the tape is in shared memory.
};

enum class StageKind { encode, fused, layer, chain, seed, tape_gradients, scatter, input_gradient };
enum class Destination { output, tape, tape_with_slopes, tape_through_slopes, feature_gradient };

/// What a call must ask for, for a stage to run.
enum class Purpose { always, loss, feature_gradient, param_gradients, input_gradient };

/// One launch.
struct Stage {
    StageKind kind = StageKind::encode;
    std::string kernel;  ///< Stages that do the same work share one.
    Purpose purpose = Purpose::always;
    int threads = 0;  ///< A block.
    int blocks = 1;   ///< That registers must leave room for on a multiprocessor.
    int team = 0;     ///< The rows that a block takes on together.
    int shared_bytes = 0;
    int parts = 0;  ///< The squares of `tape_gradients`, or the levels of `scatter`.

    int tiles = 2;           ///< Of a warp's two, how many go through the network at once.
    std::size_t matrix = 0;  ///< The first that it multiplies by.
    int weight_bytes = 0;    ///< All of them, or one slab if they are streamed.
    int slabs = 0;           ///< 0 unless they are streamed.

    Destination destination = Destination::output;
    int columns = 0;  ///< That it writes there.
    int input_slot = 0;
    int output_slot = 0;
    int slope_slot = 0;
};

struct Plan {
    Architecture architecture;
    bool is_training = false;
    PlanKind kind = PlanKind::encoding;
    Instruction instruction = Instruction::none;
    bool half_sums = false;
    bool unrolled_encoding = false;
    int element_bytes = 0;  ///< Of the working copies and of the tape.
    std::vector<MatrixPlan> matrices;
    std::int64_t matrix_elements = 0;
    std::vector<Stage> stages;

    int tile_slots = 0;         ///< Of the tape in global memory.
    int shared_tile_slots = 0;  ///< Of the one in shared memory, if weight gradients stay in registers.
    int shared_tape_offset = 0;
    std::vector<TapedLayer> taped;
    int float_columns = 0;  ///< Of fp32 scratch, for predictions and the gradient of the features.
    int input_columns = 0;  ///< After those, for the gradient of the inputs.
};

/// Overrules the planner, so that tests reach every path with small models. What cannot fit is ignored.
struct PlanChoices {
    PlanKind at_least = PlanKind::encoding;
    bool encode_apart = false;
    bool global_tape = false;
    std::optional<int> tiles = {};
    std::optional<int> warpgroups = {};
};

Plan plan_inference(const Spec& spec, const Architecture& architecture, const PlanChoices& choices = {});

/// Serves both a step with a loss and a backward pass from the caller's gradient.
Plan plan_training(const Spec& spec, const Architecture& architecture, const PlanChoices& choices = {});

/// Where each grid starts in the working copy of the tables, in the order of `grids_of`, and then where they end.
std::vector<std::int64_t> table_offsets(const Spec& spec);

std::string_view name_of(PlanKind kind);
std::string_view name_of(Instruction instruction);

}  // namespace kiln::detail
