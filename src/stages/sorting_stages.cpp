#include "stages/sorting_stages.hpp"

#include <algorithm>

namespace kiln::detail {

void UpdateStage::set_arguments(const PlanLayout& /*layout*/, device::TrainArgs& args) const {
    args.first_job = first_job;
    args.n_jobs = n_jobs;
}

/// A block takes several levels, as many as still fills the GPU.
GridSize SortUpdatesStage::grid_size(const Chunk& chunk) const {
    const std::int64_t chunks = divide_up<std::int64_t>(chunk.rows, chunk_rows);
    return {chunks, std::clamp<std::int64_t>(chunk.most_blocks / chunks, 1, n_jobs)};
}

StageSource SortUpdatesStage::source(const PlanLayout& layout) const {
    return over_levels("sort_updates", layout, "training/sort_updates.cuh",
                       fmt::format("SortUpdates<{}, {}, {}>", threads, chunk_rows, gradient_columns(layout)),
                       "args.first_job");
}

GridSize SumUpdatesStage::grid_size(const Chunk& /*chunk*/) const {
    return {std::ranges::max(std::span(levels).subspan(first_job, n_jobs), {}, &device::LevelJob::parts).parts, n_jobs};
}

StageSource SumUpdatesStage::source(const PlanLayout& layout) const {
    return over_levels("sum_updates", layout, "training/sum_updates.cuh",
                       fmt::format("SumUpdates<{}, {}, {}, {}>", threads, chunk_rows, lanes, at_once),
                       "args.first_job + blockIdx.y");
}

/// Each level needs a warp at least.
GridSize LeftoverStage::grid_size(const Chunk& chunk) const {
    constexpr int kWaves = 3;  // Levels differ in their cost.
    const std::int64_t wanted =
        std::min(divide_up<std::int64_t>(chunk.rows, threads) * n_jobs, kWaves * chunk.most_blocks);
    return {std::max<std::int64_t>(wanted, divide_up(n_jobs, threads / device::kWarpSize))};
}

StageSource LeftoverStage::source(const PlanLayout& layout) const {
    return over_levels("leftover_gradients", layout, "training/scatter.cuh",
                       fmt::format("ScatterLeftovers<{}, {}, {}>", threads, chunk_rows, gradient_columns(layout)),
                       "args.first_job");
}

BinChunksStage::BinChunksStage()
    : Stage{.purpose = Purpose::binned_rows,
            .threads = device::kBinThreads,
            .team = 1,
            .shared_bytes = device::bucket_bytes(device::kBins) + device::kBinChunkRows * device::kBinnedRowBytes,
            .blocks = 2} {}

GridSize BinChunksStage::grid_size(const Chunk& chunk) {
    return {divide_up<std::int64_t>(chunk.rows, device::kBinChunkRows)};
}

StageSource BinChunksStage::source(const PlanLayout& /*layout*/) {
    return StageSource{"bin_chunks"}.call("binning.cuh", "Binning<Table0>::sort_chunk");
}

BinRowsStage::BinRowsStage()
    : Stage{
          .purpose = Purpose::binned_rows,
          .threads = 1024,
          .team = 1,
          .shared_bytes = device::bucket_bytes(device::kBins) + (device::kStagedBinRows + 1) * device::kBinnedRowBytes,
          .blocks = 1} {}

StageSource BinRowsStage::source(const PlanLayout& /*layout*/) const {
    return StageSource{"bin_rows"}.call("binning.cuh", "Binning<Table0>::sort_bin<{}>", threads);
}

}  // namespace kiln::detail
