// The gradient of grid tables, added up in global memory.
#pragma once

#include "training/level_rows.cuh"
#include "training/table_sums.cuh"
#include "training/updates.cuh"

namespace kiln::device {

/// Adds rows to a level in global memory. What counts is the number of sectors that each instruction adds to.
///
/// So a row is shared by enough lanes to cover both ends of an edge along x, whose entries are neighbours, and
/// neighbouring rows in one cell, as along a ray, are summed first.
template <class Order, class Encoding, class Table, class Sums>
class RowAdder {
public:
    static constexpr int kLanesAnEnd = Table::kShape.features / Sums::kRun;
    static constexpr int kLanes = Grid<Table>::kEnds * kLanesAnEnd;

    KILN_DEVICE RowAdder(const TrainArgs& args, const LevelJob& job)
        : args_(args), job_(job), level_(Table::level(job.level)), sums_(args, job) {}

    /// The whole warp calls it. A row past the end adds nothing.
    KILN_DEVICE void add(int index) {
        using Row = LevelRow<Order, Encoding, Table, Sums::kRun>;
        const int feature = lane_index() % kLanesAnEnd * Sums::kRun;
        const Row row(args_, job_.level, feature, index);
        u32 leaders = Row::kIsStochastic ? kAllLanes : leaders_of<kLanes>(row.cell_in(level_).origin);
#pragma unroll 1
        for (int face = 0; face < Row::kFaces; ++face) {
            auto vertices = row.template vertices<1>(level_, face, lane_index() % kLanes / kLanesAnEnd);
            if constexpr (Grid<Table>::kIsSimplex) leaders = leaders_of<kLanes>(vertices.entries);
            if (leaders != kAllLanes) {
#pragma unroll
                for (auto& shares : vertices.shares) merge<kLanes>(shares, leaders);
            }
            if ((leaders >> lane_index() & 1) == 0) continue;
#pragma unroll
            for (int i = 0; i < vertices.kCount; ++i) sums_.add(vertices.entries[i], feature, vertices.shares[i]);
        }
    }
    KILN_DEVICE void finish() const {
        sums_.finish();
    }

private:
    /// Each leader gets the sum over its run of rows.
    template <int Lanes, int Count>
    static KILN_DEVICE void merge(float (&shares)[Count], u32 leaders) {
        const u32 later = leaders >> lane_index() / Lanes * Lanes >> Lanes;
#pragma unroll
        for (int step = Lanes; step < kWarpSize; step *= 2) {
            const bool in_run = lane_index() + step < kWarpSize && (later & ((1U << step) - 1)) == 0;
#pragma unroll
            for (float& share : shares) {
                const float theirs = from_lane(share, (lane_index() + step) % kWarpSize);
                share += in_run ? theirs : 0.0F;
            }
        }
    }

    const TrainArgs& args_;
    const LevelJob& job_;
    GridLevel level_;
    Sums sums_;
};

/// For any level. Blocks go level by level, which keeps a table in cache.
template <int Threads, class Order, class Encoding, template <class> class Sums>
struct Scatter {
    template <class Table>
    static KILN_DEVICE void run(const TrainArgs& args, const LevelJob& job) {
        RowAdder<Order, Encoding, Table, Sums<Table>> adder(args, job);
        constexpr int kLanes = decltype(adder)::kLanes;
        const RowRun<Threads / kLanes> rows(args.rows);
        for (int index = rows.first + static_cast<int>(threadIdx.x) / kLanes; index < rows.last;
             index += Threads / kLanes)
            adder.add(index);
        adder.finish();
    }
};

/// For the rows that the sort of updates left over. The launch's jobs are of one grid.
template <int Threads, int ChunkRows, class Encoding>
struct ScatterLeftovers {
    template <class Table>
    static KILN_DEVICE void run(const TrainArgs& args, const LevelJob& first_job) {
        using Adder = RowAdder<FirstOrder, Encoding, Table, FloatSums<Table>>;
        using Updates = LevelUpdates<Table, ChunkRows>;
        constexpr int kRowsAtOnce = kWarpSize / Adder::kLanes;
        const LevelJob* jobs = &first_job;
        const u32 whole_levels =
            __ballot_sync(kAllLanes, lane_index() < args.n_jobs && Updates(args, jobs[lane_index()]).scale() == 0);
        const auto warp = static_cast<int>(blockIdx.x) * (Threads / kWarpSize) + warp_index();
        const auto warps = static_cast<int>(gridDim.x) * (Threads / kWarpSize);

        // A sorted level mostly leaves few rows, so a warp takes those of a whole chunk.
        const int chunks = (args.rows + ChunkRows - 1) / ChunkRows;
        for (int task = warp; task < args.n_jobs * chunks; task += warps) {
            if ((whole_levels >> task / chunks & 1) != 0) continue;
            const LevelJob& job = jobs[task / chunks];
            const auto [rows, count] = Updates(args, job).chunks().run_in(task % chunks, job.parts);
            Adder adder(args, job);
            for (u32 first = 0; first < count; first += kRowsAtOnce) {
                const u32 mine = first + lane_index() / Adder::kLanes;
                adder.add(mine < count ? static_cast<int>(rows[mine].head) : args.rows);
            }
            adder.finish();
        }

        // The warps are dealt out among the other levels. Those are coarse, and one alone would have rows queue at its
        // entries.
        const int count = __popc(whole_levels);
        if (count == 0) return;
        u32 later = whole_levels;
        for (int skipped = 0; skipped < warp % count; ++skipped) later &= later - 1;
        Adder adder(args, jobs[__ffs(static_cast<int>(later)) - 1]);
        const int own_warps = (warps - warp % count + count - 1) / count;
        for (int first = warp / count * kRowsAtOnce; first < args.rows; first += own_warps * kRowsAtOnce)
            adder.add(first + lane_index() / Adder::kLanes);
        adder.finish();
    }
};

}  // namespace kiln::device
