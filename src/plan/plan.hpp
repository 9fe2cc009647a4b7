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
    resident,  ///< One launch, with all weights in shared memory.
    streamed,  ///< One launch, with weights passing through shared memory.
    layered,   ///< A launch a layer.
};

enum class Instruction { none, mma_sync, wgmma, fma };
enum class GridLookup { separate, wide_loads, lane_pairs };

/// A layer as kernels see it: padded with zeros, cut into bands of outputs, and each band into slabs of inputs.
struct MatrixPlan {
    int inputs = 0;
    int band_outputs = 0;
    int bands = 1;
    int slab_depth = 0;
    int slab_stride = 0;      ///< Elements from one slab to the next.
    std::int64_t offset = 0;  ///< In the working copy.

    [[nodiscard]] int slabs() const;
    [[nodiscard]] std::int64_t elements() const { return std::int64_t{slabs()} * slab_stride; }
};

struct GridPlan {
    std::int64_t offset = 0;  ///< In the working copy.
    GridLookup lookup = GridLookup::separate;
};

enum class StageKind { encode, fused, layer };

/// One launch. The first reads the input, the last writes the output, and scratch lies between them.
struct Stage {
    StageKind kind = StageKind::encode;
    std::string kernel;  ///< Stages that do the same work share one.
    int threads = 0;     ///< A block. Each takes a row at a time.
    int team = 0;        ///< The rows that a block takes on together.
    int shared_bytes = 0;
    int tiles = 2;            ///< Of a warp's two, how many go through the network at once.
    int first_layer = 0;      ///< Of a fused or layer stage.
    int weight_bytes = 0;     ///< All of them, or one slab if they are streamed.
    int slabs = 0;            ///< 0 unless they are streamed.
    int scratch_columns = 0;  ///< What it leaves for the next stage.
};

struct Plan {
    Architecture architecture;
    PlanKind kind = PlanKind::encoding;
    Instruction instruction = Instruction::none;
    bool half_sums = false;
    bool unrolled_encoding = false;
    int element_bytes = 0;  ///< Of the working copy and of scratch.
    std::vector<MatrixPlan> matrices;
    std::vector<GridPlan> grids;  ///< In the order of `grids_of`.
    std::int64_t working_elements = 0;
    std::vector<Stage> stages;
};

/// Overrules the planner, so that tests reach every path with small models. What cannot fit is ignored.
struct PlanChoices {
    PlanKind at_least = PlanKind::encoding;
    bool encode_apart = false;
    std::optional<GridLookup> lookup = {};
    std::optional<int> tiles = {};
    std::optional<int> warpgroups = {};
};

Plan make_plan(const Spec& spec, const Architecture& architecture, const PlanChoices& choices = {});

std::string_view name_of(PlanKind kind);
std::string_view name_of(Instruction instruction);

}  // namespace kiln::detail
