// Sorting a batch into buckets without global atomics. In one launch, each block sorts a chunk of the batch by itself.
// In the next, a block takes one bucket, and reads its run of every chunk.
#pragma once

#include "scalar.cuh"
#include "vectors.cuh"

namespace kiln::device {

/// A counting sort among the threads of a block, at the start of shared memory.
template <int Threads, int Buckets>
class BucketSort {
public:
    static constexpr int kSharedBytes = bucket_bytes(Buckets);

    KILN_DEVICE BucketSort() {
        reset();
        __syncthreads();
    }

    /// For another sort, once `scan` is done. The block must meet before that starts.
    static KILN_DEVICE void reset() {
#pragma unroll 1
        for (u32 i = threadIdx.x; i < Buckets; i += Threads) counts()[i] = 0;
    }

    /// Gives the first item its rank in the bucket.
    KILN_DEVICE u32 enter(u32 bucket, u32 items = 1) const {
        return atomicAdd(counts() + bucket, items);
    }

    /// The whole block calls it, once all the items have entered. It finds the starts of the buckets, and their end.
    KILN_DEVICE void scan(u32 buckets_used = Buckets) const {
        __syncthreads();
#pragma unroll 1
        for (u32 first = warp_index() * kWarpSize; first < buckets_used; first += Threads) {
            u32 of_earlier_warps = 0;
#pragma unroll
            for (u32 i = 0; i < Buckets - kWarpSize; i += kWarpSize)
                of_earlier_warps += i < first ? counts()[i + lane_index()] : 0;
            u32 end = counts()[first + lane_index()];
#pragma unroll
            for (int step = 1; step < kWarpSize; step *= 2) {
                const u32 earlier = __shfl_sync(kAllLanes, end, (lane_index() - step) & (kWarpSize - 1));
                end += lane_index() >= step ? earlier : 0;
            }
            start(first + lane_index() + 1) = end + sum_over_warp(static_cast<int>(of_earlier_warps));
        }
        if (threadIdx.x == 0) start(0) = 0;
        __syncthreads();
    }

    [[nodiscard]] KILN_DEVICE u32& start(u32 bucket) const {
        return counts()[Buckets + bucket];
    }

    /// Where the items wait in sorted order.
    template <class Item>
    [[nodiscard]] static KILN_DEVICE Item* staged() {
        return reinterpret_cast<Item*>(ptx::shared_memory() + kSharedBytes);
    }

private:
    static KILN_DEVICE u32* counts() {
        return reinterpret_cast<u32*>(ptx::shared_memory());
    }
};

/// A batch in scratch. A chunk has room for `ChunkItems`, and a table of where its buckets start.
template <class Item, int ChunkItems, int Buckets>
struct SortedChunks {
    static_assert(ChunkItems <= 0xFFFF);

    unsigned short* starts;
    Item* items;

    /// Writes this block's chunk, once the whole block has staged its items.
    template <int Threads>
    KILN_DEVICE void store(const BucketSort<Threads, Buckets>& sort, u32 buckets_used) const {
        using Sixteen = Vector<u32, 4>;
#pragma unroll 1
        for (u32 i = threadIdx.x; i <= buckets_used; i += Threads)
            starts[blockIdx.x * (Buckets + 1) + i] = static_cast<unsigned short>(sort.start(i));
        const u32 bytes = sort.start(buckets_used) * sizeof(Item);
        __syncthreads();
        auto* chunk = reinterpret_cast<Sixteen*>(items + u64{blockIdx.x} * ChunkItems);
#pragma unroll 1
        for (u32 i = threadIdx.x; i * sizeof(Sixteen) < bytes; i += Threads)
            store_whole(chunk[i].at, sort.template staged<Sixteen>()[i]);
    }

    struct Run {
        const Item* first;
        u32 count;
    };

    [[nodiscard]] KILN_DEVICE Run run_in(u32 chunk, u32 bucket) const {
        const unsigned short* at = starts + chunk * (Buckets + 1) + bucket;
        return {items + u64{chunk} * ChunkItems + at[0], u32{at[1]} - at[0]};
    }

    /// `Lanes` threads share a run, and each has `AtOnce` loads in flight. Over the block, the results add up to the
    /// number of items in earlier buckets.
    template <int Threads, int Lanes, int AtOnce, class Visit>
    KILN_DEVICE u32 for_each_in(u32 bucket, u32 chunks, Visit visit) const {
        constexpr u32 kGroups = Threads / Lanes;
        u32 before = 0;
        u32 chunk = threadIdx.x / Lanes;
        for (Run next = chunk < chunks ? run_in(chunk, bucket) : Run{}; chunk < chunks; chunk += kGroups) {
            const Run run = next;
            if (chunk + kGroups < chunks) next = run_in(chunk + kGroups, bucket);
            if (threadIdx.x % Lanes == 0) before += static_cast<u32>(run.first - items) - chunk * ChunkItems;
#pragma unroll 1
            for (u32 first = threadIdx.x % Lanes; first < run.count; first += AtOnce * Lanes) {
                Item loaded[AtOnce];
#pragma unroll
                for (u32 i = 0; i < AtOnce; ++i) {
                    if (first + i * Lanes < run.count) loaded[i] = (run.first + first)[i * Lanes];
                }
#pragma unroll
                for (u32 i = 0; i < AtOnce; ++i) {
                    if (first + i * Lanes < run.count) visit(loaded[i]);
                }
            }
        }
        return before;
    }
};

}  // namespace kiln::device
