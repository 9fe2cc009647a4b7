// Grid lookups ahead of the network, for tables whose every level fits in shared memory.
//
// There, scattered loads cost a fraction of what they do from the cache, which more than repays the trip through
// scratch.
#pragma once

#include "input.cuh"
#include "level_jobs.cuh"

namespace kiln::device {

template <int Threads>
struct Gather {
    template <class Table>
    static KILN_DEVICE void run(const InferArgs& args, const LevelJob& job) {
        using Part = Grid<Table>;
        using Entry = typename Part::Entry;
        if constexpr (Table::kShape.first_gathered >= 0) {
            constexpr int kRowsAThread = Part::kDims <= 3 ? 4 : 1;
            const GridLevel level = Table::level(job.level);
            const Entry* entries =
                copy_level(Part::entries_of(static_cast<const Stored*>(args.tables), level), level.size);
            Entry* results = Part::gathered_level(args.gathered, args.gathered_rows, job.level);

            const RowRun<Threads * kRowsAThread> rows(args.rows);
            for (int first = rows.first + static_cast<int>(threadIdx.x); first < rows.last;
                 first += Threads * kRowsAThread) {
                float positions[kRowsAThread][Part::kDims];
                read_rows<Threads>(args.input, args.rows, first, Part::kFirstInput, positions);
#pragma unroll
                for (int i = 0; i < kRowsAThread; ++i) {
                    const Entry features = Part::look_up(level, entries, positions[i]);
                    if (first + i * Threads < args.rows) results[first + i * Threads] = features;
                }
            }
        }
    }

private:
    /// A level may start anywhere, so whole 16-byte pieces are copied from just before it.
    template <class Entry>
    static KILN_DEVICE const Entry* copy_level(const Entry* entries, u32 count) {
        const auto before = static_cast<u32>(reinterpret_cast<u64>(entries) % 16);
        const char* first = reinterpret_cast<const char*>(entries) - before;
        for (u32 byte = 16 * threadIdx.x; byte < before + count * sizeof(Entry); byte += 16 * Threads) {
            ptx::copy_async(ptx::shared_memory() + byte, first + byte);
        }
        ptx::commit_copies();
        ptx::wait_for_copies<0>();
        __syncthreads();
        return reinterpret_cast<const Entry*>(ptx::shared_memory() + before);
    }
};

}  // namespace kiln::device
