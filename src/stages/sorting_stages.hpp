// The launches that sort: the updates of a table by slice, and rows by position.
#pragma once

#include "stages/level_stages.hpp"

namespace kiln::detail {

/// `levels` has all that are sorted. A launch takes a group of one grid's, and the groups take turns with the scratch.
struct UpdateStage : LevelStage {
    int chunk_rows = 0;
    int first_job = 0;
    int n_jobs = 0;

    UpdateStage() : LevelStage(Purpose::sorted_gradients, 0) {}

    void set_arguments(const PlanLayout& layout, device::TrainArgs& args) const;
};

struct SortUpdatesStage : UpdateStage {
    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

struct SumUpdatesStage : UpdateStage {
    int lanes = 0;  ///< That share a run of updates.
    int at_once = 0;

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

/// Adds the rows that the sort left over.
struct LeftoverStage : UpdateStage {
    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

/// These two go by the position in the plan's only grid.
struct BinChunksStage : Stage {
    BinChunksStage();

    [[nodiscard]] static GridSize grid_size(const Chunk& chunk);
    [[nodiscard]] static StageSource source(const PlanLayout& layout);
};

struct BinRowsStage : Stage {
    BinRowsStage();

    [[nodiscard]] static GridSize grid_size(const Chunk& /*chunk*/) { return {device::kBins}; }
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

}  // namespace kiln::detail
