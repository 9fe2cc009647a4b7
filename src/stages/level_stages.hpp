// The launches in which a block takes one level of a grid.
#pragma once

#include "stages/stage.hpp"

namespace kiln::detail {

struct LevelStage : Stage {
    std::vector<device::LevelJob> levels;
    std::int64_t large_batch = 0;      ///< Copying a level to shared memory pays from this many rows on.
    std::size_t small_batch_jobs = 0;  ///< How many of `levels` run, from the first.
    std::size_t large_batch_jobs = 0;

    LevelStage(Purpose needed_for, int block_threads) : Stage{needed_for, block_threads, 1} {}

    [[nodiscard]] std::int64_t jobs(std::int64_t rows) const {
        return static_cast<std::int64_t>(rows < large_batch ? small_batch_jobs : large_batch_jobs);
    }

protected:
    [[nodiscard]] bool splits_levels() const;

    /// An encoding that says where in scratch the gradient of each grid's features lies.
    [[nodiscard]] static std::string gradient_columns(const PlanLayout& layout);

    /// For blocks that each fill or empty a table in shared memory.
    [[nodiscard]] GridSize size_in_shared(const Chunk& chunk) const;
    [[nodiscard]] GridSize size_of(std::int64_t across, const Chunk& chunk) const;

    [[nodiscard]] StageSource over_levels(std::string name, const PlanLayout& layout, std::string header,
                                          std::string_view work, std::string_view job_number = "blockIdx.y") const;
};

/// Looks features up ahead of the network, into scratch.
struct GatherStage : LevelStage {
    bool in_shared;

    explicit GatherStage(bool shared) : LevelStage(Purpose::always, shared ? 1024 : 512), in_shared(shared) {
        blocks = shared ? 1 : 2;
    }

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

/// From the gradient of the features to that of the tables.
struct ScatterStage : LevelStage {
    bool in_shared;
    std::size_t sorted_jobs = 0;  ///< So many come first, and are left out for a chunk whose updates are sorted.

    explicit ScatterStage(bool shared) : LevelStage(Purpose::param_gradients, shared ? 1024 : 256), in_shared(shared) {}

    void set_arguments(const PlanLayout& layout, device::TrainArgs& args) const;
    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

/// Finds the scale of a deterministic model's sums in fixed point.
struct BoundStage : LevelStage {
    BoundStage() : LevelStage(Purpose::param_gradients, 512) { shared_bytes = device::kBoundBytes; }

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const { return size_of(device::kBoundSlices, chunk); }
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

/// Moves those sums to the gradient.
struct SettleLevelsStage : LevelStage {
    std::int64_t n_params = 0;

    SettleLevelsStage() : LevelStage(Purpose::param_gradients, 256) {}

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

}  // namespace kiln::detail
