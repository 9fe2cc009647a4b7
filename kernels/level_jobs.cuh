// Launches in which a block takes one level of a grid (`blockIdx.y`) and a run of rows (`blockIdx.x`).
#pragma once

#include "arguments.cuh"
#include "encodings/grid.cuh"
#include "ptx/launch.cuh"

namespace kiln::device {

/// Calls `Work::run<Table>(args, job)` for the job's grid, once the previous launch is complete. No launch writes the
/// job or its level, so their two trips to memory are made before that.
template <class Work, class Table, class... Later, class Args>
KILN_DEVICE void run_level_job(const Args& args, const LevelJob& job, int grid = 0) {
    if constexpr (sizeof...(Later) > 0) {
        if (grid != job.grid) return run_level_job<Work, Later...>(args, job, grid + 1);
    }
    static_cast<void>(ptx::unknown(static_cast<int>(Table::level(job.level).size)));
    if (ptx::await_previous_launch()) Work::template run<Table>(args, job);
}

/// This block's rows, in whole rounds.
template <int RowsAtOnce>
struct RowRun {
    int first;
    int last;

    KILN_DEVICE explicit RowRun(int rows) {
        const i64 rounds = (rows + RowsAtOnce - 1) / RowsAtOnce;
        const auto [block, blocks] = share_of_rows();
        first = static_cast<int>(rounds * block / blocks) * RowsAtOnce;
        last = static_cast<int>(rounds * (block + 1) / blocks) * RowsAtOnce;
    }
};

}  // namespace kiln::device
