#include "stages/sorting_stages.hpp"

#include <algorithm>

namespace kiln::detail {

UpdateStage::UpdateStage(std::vector<device::LevelJob> jobs, const UpdateSizes& most, int shared_room)
    : LevelStage(Purpose::sorted_gradients, 0), sizes(most) {
    levels = std::move(jobs);
    team = kWarpgroup;  // What `kSliceStartBytes` counts on.
    while (device::sort_bytes(chunk_rows * sizes.bytes_a_row()) > shared_room) chunk_rows /= 2;
}

void UpdateStage::set_arguments(const PlanLayout& /*layout*/, device::TrainArgs& args) const {
    args.first_job = first_job;
    args.n_jobs = n_jobs;
}

SortUpdatesStage::SortUpdatesStage(const UpdateStage& group) : UpdateStage(group) {
    constexpr int kBytesIn64Registers = 32;  // For each of a thread's two rows.
    threads = chunk_rows / 2;
    shared_bytes = device::sort_bytes(chunk_rows * sizes.bytes_a_row());
    blocks = sizes.bytes_a_row() <= kBytesIn64Registers ? 2 : 1;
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

SumUpdatesStage::SumUpdatesStage(const UpdateStage& group) : UpdateStage(group) {
    threads = 512;
    shared_bytes = sizes.sums * int{sizeof(int)};
    blocks = sizes.features <= 2 ? 3 : 2;
}

GridSize SumUpdatesStage::grid_size(const Chunk& /*chunk*/) const {
    return {std::ranges::max(std::span(levels).subspan(first_job, n_jobs), {}, &device::LevelJob::parts).parts, n_jobs};
}

StageSource SumUpdatesStage::source(const PlanLayout& layout) const {
    // Most of a slice's runs then take one round of loads.
    const int run = chunk_rows * sizes.edges / sizes.slices;
    const int lanes = run >= 32 ? 16 : 8;
    const int at_once = std::min(run / lanes + 2, sizes.features <= 2 ? 5 : 4);
    return over_levels("sum_updates", layout, "training/sum_updates.cuh",
                       fmt::format("SumUpdates<{}, {}, {}, {}>", threads, chunk_rows, lanes, at_once),
                       "args.first_job + blockIdx.y");
}

LeftoverStage::LeftoverStage(const UpdateStage& group) : UpdateStage(group) {
    threads = 2 * kWarpgroup;
    blocks = 3;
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
          .threads = 2 * device::kBinThreads,
          .team = 1,
          .shared_bytes = device::bucket_bytes(device::kBins) + (device::kStagedBinRows + 1) * device::kBinnedRowBytes,
          .blocks = 1} {}

StageSource BinRowsStage::source(const PlanLayout& /*layout*/) const {
    return StageSource{"bin_rows"}.call("binning.cuh", "Binning<Table0>::sort_bin<{}>", threads);
}

}  // namespace kiln::detail
