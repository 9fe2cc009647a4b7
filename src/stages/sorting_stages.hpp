// The launches that sort: the updates of a table by slice, and rows by position.
#pragma once

#include "stages/level_stages.hpp"

namespace kiln::detail {

/// The most that any of the sorted levels has.
struct UpdateSizes {
    int features = 0;
    int edges = 0;
    int slices = 0;
    int sums = 0;  ///< In a slice.

    [[nodiscard]] int bytes_a_row() const { return edges * device::update_bytes(features); }
};

/// `levels` has all that are sorted. A launch takes a group of one grid's, and the groups take turns with the scratch.
struct UpdateStage : LevelStage {
    UpdateSizes sizes;
    int chunk_rows = 1024;
    int first_job = 0;
    int n_jobs = 0;

    UpdateStage(std::vector<device::LevelJob> jobs, const UpdateSizes& most, int shared_room);

    void set_arguments(const PlanLayout& layout, device::TrainArgs& args) const;
};

struct SortUpdatesStage : UpdateStage {
    explicit SortUpdatesStage(const UpdateStage& group);

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

struct SumUpdatesStage : UpdateStage {
    explicit SumUpdatesStage(const UpdateStage& group);

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

/// Adds the rows that the sort left over.
struct LeftoverStage : UpdateStage {
    explicit LeftoverStage(const UpdateStage& group);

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
