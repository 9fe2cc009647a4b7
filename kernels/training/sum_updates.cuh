// The gradient of grid tables without global atomics, second half: a block sums a slice in shared memory.
#pragma once

#include "training/table_sums.cuh"
#include "training/updates.cuh"

namespace kiln::device {

/// `Lanes` and `AtOnce` are as in `SortedChunks::for_each_in`.
template <int Threads, int ChunkRows, int Lanes, int AtOnce>
struct SumUpdates {
    template <class Table>
    static KILN_DEVICE void run(const TrainArgs& args, const LevelJob& job) {
        constexpr int kFeatures = Table::kShape.features;
        if (static_cast<int>(blockIdx.x) >= job.parts) return;
        const LevelUpdates<Table, ChunkRows> updates(args, job);
        const float scale = updates.scale();
        const u32 chunks = scale == 0 ? 0 : (args.rows + ChunkRows - 1) / ChunkRows;
        auto* sums = reinterpret_cast<u32*>(ptx::shared_memory());

        clear(kFeatures << job.slice_bits);
        u32 extremes = 0;  // Its top bit is set once a sum has been within reach of overflowing.
        updates.chunks().template for_each_in<Threads, Lanes, AtOnce>(
            blockIdx.x, chunks, [&](const Update<kFeatures>& update) {
                update.for_each_term(lane_index(), [&](u32 place, float units) {
                    extremes |= atomicAdd(sums + place, static_cast<u32>(__float2int_rn(units))) + (1U << 30);
                });
            });
        const bool needs_floats = __syncthreads_count(extremes >> 31 != 0) != 0;
        if (needs_floats) {
            clear(kFeatures << job.slice_bits);
            updates.chunks().template for_each_in<Threads, Lanes, 1>(
                blockIdx.x, chunks, [&](const Update<kFeatures>& update) {
                    update.for_each_term(lane_index(), [&](u32 place, float units) {
                        atomicAdd(reinterpret_cast<float*>(sums) + place, units);
                    });
                });
            __syncthreads();
        }
        write_out<Table>(args, job, needs_floats, scale == 0 ? 0 : 1 / scale / kUnitsPerUpdate);
    }

private:
    static KILN_DEVICE void clear(u32 sums) {
#pragma unroll 1
        for (u32 i = threadIdx.x; i < sums / 4; i += Threads)
            reinterpret_cast<Vector<u32, 4>*>(ptx::shared_memory())[i] = {};
        __syncthreads();
    }

    template <class Table>
    static KILN_DEVICE void write_out(const TrainArgs& args, const LevelJob& job, bool are_floats, float unit) {
        constexpr int kFeatures = Table::kShape.features;
        constexpr int kRun = FloatSums<Table>::kRun;
        FloatSums<Table> gradient(args, job);
        const u32 first = blockIdx.x << job.slice_bits;
        const u32 left = Table::level(job.level).size - first;
        const u32 count = left >> job.slice_bits != 0 ? 1U << job.slice_bits : left;
        const bool overwrites = args.overwritten.contains(gradient.at(0, 0) - args.gradients);
#pragma unroll 2
        for (u32 i = threadIdx.x * kRun; i < count * kFeatures; i += Threads * kRun) {
            const auto words = reinterpret_cast<const Vector<int, kRun>*>(ptx::shared_memory())[i / kRun];
            Vector<float, kRun> sums;
#pragma unroll
            for (int f = 0; f < kRun; ++f)
                sums.at[f] = (are_floats ? __uint_as_float(words.at[f]) : static_cast<float>(words.at[f])) * unit;
            if (overwrites) {
                store_whole(gradient.at(first + i / kFeatures, i % kFeatures), sums);
            } else {
                gradient.add(first + i / kFeatures, i % kFeatures, sums.at);
            }
        }
        gradient.finish();
    }
};

}  // namespace kiln::device
