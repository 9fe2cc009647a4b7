// The gradient of grid tables without global atomics, first half: a chunk's updates are sorted by slice of their level.
#pragma once

#include "training/level_rows.cuh"
#include "training/updates.cuh"

namespace kiln::device {

/// A block takes a chunk of rows through some levels of one grid.
template <class Table, class Encoding, int Threads, int ChunkRows>
class ChunkSorter {
public:
    static KILN_DEVICE void run(const TrainArgs& args, const LevelJob* jobs, int n_jobs) {
        const auto first_row = static_cast<int>(blockIdx.x * ChunkRows + threadIdx.x);
        Row rows[kRows];
#pragma unroll
        for (int i = 0; i < kRows; ++i) rows[i] = Row(args, jobs[0].level, 0, first_row + i * Threads);
        for (int i = warp_index(); i < n_jobs; i += Threads / kWarpSize) choose_scale(args, jobs[i], scales()[i]);
        const Sort sort;
        u32 to_sort = __ballot_sync(kAllLanes, lane_index() < n_jobs && scales()[lane_index()] != 0);
        const auto next_job = [&] { return __ffs(static_cast<int>(to_sort)) - 1; };
        if (next_job() > 0) {
#pragma unroll
            for (int i = 0; i < kRows; ++i) rows[i].move_to(args, jobs[next_job()].level, first_row + i * Threads);
        }
        while (to_sort != 0) {
            const LevelJob job = jobs[next_job()];
            const GridLevel level = Table::level(job.level);
            const float scale = scales()[next_job()];
            to_sort &= to_sort - 1;
            Entered entered[kRows][kEdges];
#pragma unroll
            for (int i = 0; i < kRows; ++i) {
                const Row row = rows[i];
                if (to_sort != 0) rows[i].move_to(args, jobs[next_job()].level, first_row + i * Threads);
                const bool is_left = level.indexing == LevelIndexing::hashed
                                         ? !enter<true>(sort, level, job.slice_bits, scale, row, entered[i])
                                         : !enter<false>(sort, level, job.slice_bits, scale, row, entered[i]);
                enter_leftover(sort, job, is_left, first_row + i * Threads, entered[i][0]);
            }
            sort.scan(job.parts + 1);
#pragma unroll
            for (int i = 0; i < kRows * kEdges; ++i) {
                const auto& [update, place] = entered[i / kEdges][i % kEdges];
                if (place != kNowhere)
                    Sort::template staged<Item>()[sort.start(place & 0xFFFF) + (place >> 16)] = update;
            }
            sort.reset();
            Updates(args, job).chunks().store(sort, job.parts + 1);
        }
    }

private:
    using Row = LevelRow<FirstOrder, Encoding, Table, Table::kShape.features>;
    using Updates = LevelUpdates<Table, ChunkRows>;
    using Item = typename Updates::Item;
    using Sort = BucketSort<Threads, kUpdateBuckets>;

    static constexpr int kRows = ChunkRows / Threads;
    static constexpr int kEdges = Grid<Table>::kEdges;
    static constexpr u32 kNowhere = ~0U;

    struct Entered {
        Item update;
        u32 place = kNowhere;  ///< Its bucket, and in the upper half its rank there.
    };

    static KILN_DEVICE float* scales() {
        return reinterpret_cast<float*>(Sort::template staged<Item>() + ChunkRows * kEdges);
    }

    /// Of the warp's values that are not 0, the mean of the exponents as a float has them. 0 if there are none.
    static KILN_DEVICE int typical_exponent(float value) {
        const auto exponent = static_cast<int>(__float_as_uint(value) >> 23 & 0xFF);
        const int count = sum_over_warp(exponent != 0 ? 1 : 0);
        return __float2int_rd(static_cast<float>(sum_over_warp(exponent)) * ptx::reciprocal(count != 0 ? count : 1));
    }

    /// Goes by a sample, which is the same in every block. It gives 0, for no sort, in two cases. One is that many rows
    /// share a cell with the next, as along a ray, so that summing them first is quicker. The other is that one
    /// feature's gradients are too faint beside the others' for a unit in common.
    static KILN_DEVICE void choose_scale(const TrainArgs& args, const LevelJob& job, float& scale) {
        constexpr int kManyNeighbours = 13;  // Of 32.
        constexpr int kFaintOctaves = 7;
        constexpr u32 kGoldenRatio = 0x9E3779B9;  // Its multiples fall in step with no pattern in the rows.
        const auto index = static_cast<int>(u64{lane_index() * kGoldenRatio} * args.rows >> 32);
        const GridLevel level = Table::level(job.level);
        const Row row(args, job.level, 0, index);
        const auto cell = row.cell_in(level);
        const auto next = Row(args, job.level, 0, index + 1).cell_in(level);
        bool shares_cell = true;
#pragma unroll
        for (int d = 0; d < Table::kShape.dims; ++d) shares_cell &= cell.origin[d] == next.origin[d];
        bool sorts = sum_over_warp(shares_cell ? 1 : 0) < kManyNeighbours;
        const int typical = typical_exponent(row.bound(level));
#pragma unroll
        for (const float value : row.values().at) {
            const int own = typical_exponent(value);
            sorts &= own == 0 || own >= typical - kFaintOctaves;
        }
        // Within these, no update or sum leaves the range of tame floats.
        sorts &= typical >= 24 && typical <= 200;
        if (lane_index() != 0) return;
        scale = sorts ? kTypicalUpdate * __uint_as_float((254 - typical) << 23) : 0;
        if (blockIdx.x == 0) Updates(args, job).scale() = scale;
    }

    /// False if updates cannot express the row, or if the whole warp is in one cell, which is quicker summed first.
    template <bool IsHashed>
    static KILN_DEVICE bool enter(const Sort& sort, GridLevel level, int slice_bits, float scale, const Row& row,
                                  Entered (&entered)[kEdges]) {
        level.indexing = IsHashed ? LevelIndexing::hashed : LevelIndexing::strided;
        // A size that would take a division counts as 2^32. Few rows are left over for that.
        const u32 last_entry = level.size - 1;
        if (!IsHashed && (level.size & last_entry) != 0) level.size = 0;
        __builtin_assume((level.size & (level.size - 1)) == 0);
        auto cell = Grid<Table>::cell_at(level, row.position());
        if constexpr (Grid<Table>::kIsSimplex) return enter_vertices(sort, level, slice_bits, scale, row, entered);
        // Lanes in one cell take its edges in different orders, and so meet at fewer counters.
        const int flips = lane_index() & ~1;
        u32 entries[kEdges];
        find_entries<Table::kShape.hash, true, 1>(level, cell.origin, entries, flips);
        const bool is_crowded =
            __all_sync(kAllLanes, entries[0] == __shfl_sync(kAllLanes, entries[0], lane_index() ^ 16)) != 0;
        const float bound = row.bound(level);
        const float size = bound * scale * Grid<Table>::sole_weight(cell);
        bool fits = !is_crowded & (size >= kLeastUpdate) & (size <= kLargestUpdate);
        // Adding 1, to x before the hash or else to the entry, changes a run of lowest bits.
        u32 differing[kEdges];
#pragma unroll
        for (int i = 0; i < kEdges; ++i) {
            const u32 before = IsHashed ? cell.origin[0] : entries[i];
            differing[i] = before ^ (before + 1);
            fits &= (differing[i] >> slice_bits == 0) & (IsHashed || before < last_entry);
        }
        if (!fits) return bound == 0;

        const u32 share = __float2int_rn(cell.weight[0] * Item::kWholeShare);
        cell.weight[0] = 0;
        flip_weights(cell, flips);
#pragma unroll
        for (int i = 0; i < kEdges; ++i) {
            const u32 slice = entries[i] >> slice_bits;
            entered[i] = {Item::of(entries[i] & ((1U << slice_bits) - 1), differing[i], share, row.values().at,
                                   Grid<Table>::weight_at(cell, i, 0) * scale),
                          sort.enter(slice) << 16 | slice};
        }
        return true;
    }

    /// The same for a simplex, whose updates have only one end.
    static KILN_DEVICE bool enter_vertices(const Sort& sort, const GridLevel& level, int slice_bits, float scale,
                                           const Row& row, Entered (&entered)[kEdges]) {
        const auto cell = Grid<Table>::cell_at(level, row.position());
        const Simplex<Table::kShape.hash, float, Table::kShape.dims> simplex(level, cell);
        const float bound = row.bound(level);
        const float size = bound * scale * Grid<Table>::sole_weight(cell);
        if (!(size >= kLeastUpdate && size <= kLargestUpdate)) return bound == 0;
#pragma unroll
        for (int i = 0; i < kEdges; ++i) {
            const u32 slice = simplex.entries[i] >> slice_bits;
            entered[i] = {Item::of(simplex.entries[i] & ((1U << slice_bits) - 1), 0, 0, row.values().at,
                                   simplex.weights[i] * scale),
                          sort.enter(slice) << 16 | slice};
        }
        return true;
    }

    /// A warp's rows stay in order, so that those in one cell are still neighbours.
    static KILN_DEVICE void enter_leftover(const Sort& sort, const LevelJob& job, bool is_left, int row,
                                           Entered& entered) {
        const u32 lanes = __ballot_sync(kAllLanes, is_left);
        if (lanes == 0) return;
        const u32 first = __shfl_sync(kAllLanes, lane_index() == 0 ? sort.enter(job.parts, __popc(lanes)) : 0, 0);
        if (is_left)
            entered = {{static_cast<u32>(row)}, (first + __popc(lanes & ((1U << lane_index()) - 1))) << 16 | job.parts};
    }
};

/// The launch's jobs are of one grid, and each row of blocks takes a run of them.
template <int Threads, int ChunkRows, class Encoding>
struct SortUpdates {
    template <class Table>
    static KILN_DEVICE void run(const TrainArgs& args, const LevelJob& first_job) {
        const u32 first = args.n_jobs * blockIdx.y / gridDim.y;
        const u32 end = args.n_jobs * (blockIdx.y + 1) / gridDim.y;
        ChunkSorter<Table, Encoding, Threads, ChunkRows>::run(args, &first_job + first, static_cast<int>(end - first));
    }
};

}  // namespace kiln::device
