// A counting sort of a chunk's rows by instance. No row moves, and rows that come grouped are not even listed.
#pragma once

#include "counted.cuh"
#include "instances/directory.cuh"
#include "view_elements.cuh"

namespace kiln::device {

class Grouping {
public:
    /// Gives each row its rank. The last block to finish lays out the buckets.
    static KILN_DEVICE void count(const GroupArgs& args) {
        const InstanceDirectory& directory = args.directory;
        const int n_local = directory.n_buckets() <= kMostLocalBuckets ? directory.n_buckets() : 0;
        for (int i = static_cast<int>(threadIdx.x); i < n_local; i += kGroupThreads) local_counts()[i] = 0;
        if (threadIdx.x == 0) block_runs() = 0;

        const int rows = rows_within(args.count, args.rows);
        int buckets[kRows];
#pragma unroll
        for (int i = 0; i < kRows; ++i) buckets[i] = bucket_of(args, row_at(i), rows);
        int last = bucket_of(args, row_at(0) - lane_index() - 1, rows);
        __syncthreads();

        int ranks[kRows];
        u32 heads = 0;  // Bit i is set if row i begins a run.
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
            const int before = __shfl_sync(kAllLanes, buckets[i], (lane_index() - 1) & (kWarpSize - 1));
            heads |= buckets[i] != kNoBucket && buckets[i] != (lane_index() == 0 ? last : before) ? 1U << i : 0;
            last = before;
            const bool leads = lane_index() == 0 || buckets[i] != before;
            ranks[i] =
                n_local != 0 ? enter(local_counts(), buckets[i], leads) : enter(directory.counts(), buckets[i], leads);
        }
        const int warp_runs = sum_over_warp(__popc(heads));
        if (lane_index() == 0 && warp_runs != 0) atomicAdd(&block_runs(), warp_runs);
        __syncthreads();

        for (int i = static_cast<int>(threadIdx.x); i < n_local; i += kGroupThreads) {
            if (local_counts()[i] != 0) local_counts()[i] = atomicAdd(directory.counts() + i, local_counts()[i]);
        }
        if (threadIdx.x == 0) atomicAdd(&directory.n_runs(), block_runs());
        // With more runs than buckets, their starts will be of no use.
        if (block_runs() > directory.n_buckets()) heads = 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
            if (buckets[i] != kNoBucket)
                args.ranks[row_at(i)] = ranks[i] + (n_local != 0 ? local_counts()[buckets[i]] : 0);
            if ((heads >> i & 1) != 0) directory.starts()[buckets[i]] = row_at(i);
        }

        __syncthreads();
        bool is_last = false;
        if (threadIdx.x == 0) {
            __threadfence();
            is_last = atomicAdd(&directory.finished_blocks(), 1) == static_cast<int>(gridDim.x) - 1;
            __threadfence();
        }
        if (__syncthreads_count(is_last) != 0) lay_out(args);
    }

    static KILN_DEVICE void list(const GroupArgs& args) {
        if (args.directory.is_grouped() != 0) return;
        const int rows = rows_within(args.count, args.rows);
        int places[kRows];
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
            const int bucket = bucket_of(args, row_at(i), rows);
            places[i] = bucket == kNoBucket ? 0 : args.directory.starts()[bucket] + args.ranks[row_at(i)];
        }
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
            if (row_at(i) < rows) args.order[places[i]] = row_at(i);
        }
    }

private:
    static constexpr int kRows = kGroupRows / kGroupThreads;
    static constexpr int kWarps = kGroupThreads / kWarpSize;
    static constexpr int kNoBucket = -1;

    static KILN_DEVICE int* local_counts() {
        return reinterpret_cast<int*>(ptx::shared_memory());
    }
    static KILN_DEVICE int& block_runs() {
        return local_counts()[kMostLocalBuckets];
    }
    static KILN_DEVICE int* warp_sums(int number) {
        return &block_runs() + 1 + number * kWarpSize;
    }

    /// A warp takes consecutive rows.
    static KILN_DEVICE int row_at(int round) {
        return static_cast<int>(blockIdx.x * kGroupRows + threadIdx.x / kWarpSize * kRows * kWarpSize) +
               round * kWarpSize + lane_index();
    }

    static KILN_DEVICE int bucket_of(const GroupArgs& args, int row, int rows) {
        const bool exists = row >= 0 && row < rows;
        const float index = read_element(args.indices, exists ? row : 0, 0);
        if (!exists) return kNoBucket;
        if (args.row_weights != nullptr && args.row_weights[row] == 0) return args.directory.ignored_bucket();
        return is_index(index, args.directory.n_instances) ? __float2int_rd(index) : args.directory.invalid_bucket();
    }

    /// Neighbours in one bucket share an addition. The whole warp calls it.
    static KILN_DEVICE int enter(int* counts, int bucket, bool leads) {
        const u32 leaders = __ballot_sync(kAllLanes, leads);
        const u32 later = leaders >> lane_index() >> 1;
        const int length = later != 0 ? __ffs(static_cast<int>(later)) : kWarpSize - lane_index();
        const int first = leads && bucket != kNoBucket ? atomicAdd(counts + bucket, length) : 0;
        const int behind = __clz(static_cast<int>(leaders << (kWarpSize - 1 - lane_index())));
        return __shfl_sync(kAllLanes, first, lane_index() - behind) + behind;
    }

    struct Sum {
        int before;
        int total;
    };
    /// Over the block's threads. Each of the three sums has a `number` of its own.
    static KILN_DEVICE Sum sum_up(int value, int number) {
        int through = value;
#pragma unroll
        for (int step = 1; step < kWarpSize; step *= 2) {
            const int earlier = __shfl_sync(kAllLanes, through, (lane_index() - step) & (kWarpSize - 1));
            through += lane_index() >= step ? earlier : 0;
        }
        const int warp = warp_index();
        if (lane_index() == kWarpSize - 1) warp_sums(number)[warp] = through;
        __syncthreads();
        const int of_warp = lane_index() < kWarps ? warp_sums(number)[lane_index()] : 0;
        return {through - value + sum_over_warp(lane_index() < warp ? of_warp : 0), sum_over_warp(of_warp)};
    }

    static KILN_DEVICE void lay_out(const GroupArgs& args) {
        const InstanceDirectory& directory = args.directory;
        const volatile int* counts = directory.counts();
        const int n_runs = *static_cast<const volatile int*>(&directory.n_runs());
        const auto padded_count = [&](int count) { return round_up(count, args.granule); };
        const int share = (directory.n_buckets() + kGroupThreads - 1) / kGroupThreads;
        const int first = static_cast<int>(threadIdx.x) * share;
        const int end = first + share < directory.n_buckets() ? first + share : directory.n_buckets();

        int rows = 0;
        int places = 0;
        int used = 0;
        for (int bucket = first; bucket < end; ++bucket) {
            const int count = counts[bucket];
            rows += count;
            places += padded_count(count);
            used += count != 0 ? 1 : 0;
        }
        int start = sum_up(rows, 0).before;
        Sum place = sum_up(places, 1);
        const bool is_grouped = sum_up(used, 2).total == n_runs;
        for (int bucket = first; bucket < end; ++bucket) {
            const int count = counts[bucket];
            if (!is_grouped) directory.starts()[bucket] = start;
            directory.places()[bucket] = place.before;
            start += count;
            place.before += padded_count(count);
            if (args.has_rows != nullptr && count != 0 && bucket < directory.n_instances) args.has_rows[bucket] = 1;
        }
        if (threadIdx.x != 0) return;
        directory.places()[directory.n_buckets()] = place.total;
        directory.is_grouped() = is_grouped ? 1 : 0;
    }
};

}  // namespace kiln::device
