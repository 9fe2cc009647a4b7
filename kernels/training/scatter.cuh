// The gradient of grid tables.
#pragma once

#include "training/level_rows.cuh"
#include "training/table_sums.cuh"

namespace kiln::device {

/// For a level whose entries fit in shared memory, one feature at a time. Only integers have a quick atomic there.
///
/// A row that is too faint for the integers goes straight to global memory. With `Splits`, some jobs take only a run of
/// a level's entries, and pass over the other vertices.
template <int Threads, class Order, class Encoding, template <class> class Sums, bool Splits>
struct LocalScatter {
    template <class Table>
    static KILN_DEVICE void run(const TrainArgs& args, const LevelJob& job) {
        using Row = LevelRow<Order, Encoding, Table, 1>;
        using Word = Choice<KILN_16_BITS, u32, u64>::Type;
        const GridLevel level = Table::level(job.level);
        const RowRun<Threads> rows(args.rows);
        auto* local = reinterpret_cast<Word*>(ptx::shared_memory() + kBoundBytes);
        const u32 first = Splits ? level.size * job.part / job.parts : 0;
        const u32 count = Splits ? level.size * (job.part + 1) / job.parts - first : level.size;
        for (u32 entry = threadIdx.x; entry < count; entry += Threads) local[entry] = 0;
        const float bound = bound_of_run<Threads, Row, false>(args, level, job, rows);
        if (bound == 0) return;
        const FixedPoint<Word> format(bound);
        Sums<Table> sums(args, job);

        float poison[1] = {};
        int index = rows.first + static_cast<int>(threadIdx.x);
        for (Row next(args, job.level, job.feature, index); index < rows.last; index += Threads) {
            const Row row = next;
            next = Row(args, job.level, job.feature, index + Threads);
            poison[0] += row.poison(level);
            const auto vertices = row.template vertices<2>(level, 0);
            const bool is_faint = format.is_too_coarse_for(row.bound(level));
#pragma unroll
            for (int i = 0; i < vertices.kCount; ++i) {
                const u32 entry = vertices.entries[i] - first;
                if (!is_faint && (!Splits || entry < count))
                    atomicAdd(local + entry, format.from_float(vertices.shares[i][0]));
            }
            if (!is_faint || (Splits && job.part != 0)) continue;
#pragma unroll
            for (int i = 0; i < vertices.kCount; ++i) sums.add(vertices.entries[i], job.feature, vertices.shares[i]);
        }
        __syncthreads();

#pragma unroll 4
        for (u32 entry = threadIdx.x; entry < count; entry += Threads) {
            const float sum[1] = {format.to_float(local[entry])};
            sums.add(first + entry, job.feature, sum);
        }
        sums.add(0, job.feature, poison);
        sums.finish();
    }
};

/// For any level. What counts is the number of sectors that each instruction adds to.
///
/// So a row is shared by enough lanes to cover both ends of an edge along x, whose entries are neighbours, and
/// neighbouring rows in one cell, as along a ray, are summed first. Blocks go level by level, which keeps a table in
/// cache.
template <int Threads, class Order, class Encoding, template <class> class Sums>
struct Scatter {
    template <class Table>
    static KILN_DEVICE void run(const TrainArgs& args, const LevelJob& job) {
        constexpr int kRun = Sums<Table>::kRun;
        constexpr int kLanes = 2 * Table::kShape.features / kRun;
        using Row = LevelRow<Order, Encoding, Table, kRun>;
        const GridLevel level = Table::level(job.level);
        const int feature = lane_index() % (kLanes / 2) * kRun;
        const int end = lane_index() / (kLanes / 2) % 2;
        const RowRun<Threads / kLanes> rows(args.rows);
        Sums<Table> sums(args, job);
        for (int index = rows.first + static_cast<int>(threadIdx.x) / kLanes; index < rows.last;
             index += Threads / kLanes) {
            const Row row(args, job.level, feature, index);
            const u32 leaders = Row::kIsStochastic ? kAllLanes : leaders_of<kLanes>(row.cell_in(level).origin);
            auto vertices = row.template vertices<1>(level, end);
            if (leaders != kAllLanes) {
#pragma unroll
                for (auto& shares : vertices.shares) merge<kLanes>(shares, leaders);
            }
            if ((leaders >> lane_index() & 1) == 0) continue;
#pragma unroll
            for (int i = 0; i < vertices.kCount; ++i) sums.add(vertices.entries[i], feature, vertices.shares[i]);
        }
        sums.finish();
    }

private:
    /// The lanes whose row is in another cell than the row before.
    template <int Lanes, int Dims>
    static KILN_DEVICE u32 leaders_of(const u32 (&origin)[Dims]) {
        bool leads = lane_index() < Lanes;
#pragma unroll
        for (const u32 mine : origin)
            leads |= mine != __shfl_sync(kAllLanes, mine, (lane_index() - Lanes) & (kWarpSize - 1));
        return __ballot_sync(kAllLanes, leads);
    }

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
};

}  // namespace kiln::device
