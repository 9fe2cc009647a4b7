// Grid lookups ahead of the network, a level at a time, so that the table stays near: in shared memory if it fits, else
// in the caches.
#pragma once

#include "input.cuh"
#include "level_jobs.cuh"

namespace kiln::device {

/// A table as if it had only one of its features.
template <class Table>
struct OneFeature {
    using Element = Stored;
    using Inputs = typename Table::Inputs;
    static constexpr GridShape kShape = {.dims = Table::kShape.dims,
                                         .axes = Table::kShape.axes,
                                         .features = 1,
                                         .groups = 1,
                                         .interpolation = Table::kShape.interpolation,
                                         .hash = Table::kShape.hash,
                                         .fixed_point = Table::kShape.fixed_point,
                                         .half_sums = Table::kShape.half_sums};
};

/// With `Splits`, some jobs take one feature of a level that is too large as a whole. With `Binned`, the rows may be.
template <int Threads, bool InShared, bool Splits, bool Binned>
struct Gather {
    template <class Table>
    static KILN_DEVICE void run(const InferArgs& args, const LevelJob& job) {
        using Part = Grid<Table>;
        if constexpr (Table::kShape.first_gathered >= 0) {
            const GridLevel level = Table::level(job.level);
            const auto* entries = Part::entries_of(static_cast<const Stored*>(args.tables), level);
            auto* results = Part::gathered_level(args, job.level);
            if constexpr (Splits) {
                using Single = Vector<Stored, 1>;
                if (job.parts > 1) {
                    const Single* feature =
                        copy_feature<Part::kFeatures>(reinterpret_cast<const Single*>(entries) + job.part, level.size);
                    return look_up_rows<Grid<OneFeature<Table>>, Part::kFeatures>(
                        args, level, feature, reinterpret_cast<Single*>(results) + job.part);
                }
            }
            if constexpr (InShared) entries = copy_level(entries, level.size);
            look_up_rows<Part, 1>(args, level, entries, results);
        }
    }

private:
    /// Choosing once, outside the loop, lets the compiler overlap its rounds.
    template <class Part, int Stride, class Entry>
    static KILN_DEVICE void look_up_rows(const InferArgs& args, const GridLevel& level, const Entry* entries,
                                         Entry* results) {
        if constexpr (Binned) {
            if (const RowOrder order(args); order.is_binned())
                return look_up_in<Part, Stride>(order, args, level, entries, results);
        }
        look_up_in<Part, Stride>(RowOrder(), args, level, entries, results);
    }

    template <class Part, int Stride, class Entry>
    static KILN_DEVICE void look_up_in(const RowOrder& order, const InferArgs& args, const GridLevel& level,
                                       const Entry* entries, Entry* results) {
        constexpr int kRowsAThread = Part::kDims > 3 ? 1 : InShared && Part::kFeatures <= 4 ? 4 : 2;
        // A load from global memory may not pass a store, so lookups come first where there are registers for that.
        constexpr int kTogether = InShared || Part::kFeatures > 4 ? 1 : kRowsAThread;
        const RowRun<Threads * kRowsAThread> rows(args.rows);
        const int place = static_cast<int>(threadIdx.x) + (InShared ? 0 : row_of_lane() - lane_index());
        for (int first = rows.first + place; first < rows.last; first += Threads * kRowsAThread) {
            float positions[kRowsAThread][Part::kInputs];
            if (order.is_binned()) {
#pragma unroll
                for (int i = 0; i < kRowsAThread; ++i) {
                    const BinnedRow row = order.binned(first + i * Threads < args.rows ? first + i * Threads : 0);
#pragma unroll
                    for (int d = 0; d < Part::kInputs; ++d) positions[i][d] = row.position[d % 3];
                }
            } else {
                read_rows<Threads>(args.input, args.rows, first, Part::kFirstInput, positions);
            }
            Entry* mine = results + first * Stride;
#pragma unroll
            for (int done = 0; done < kRowsAThread; done += kTogether) {
                Entry features[kTogether];
#pragma unroll
                for (int i = 0; i < kTogether; ++i)
                    features[i] = Part::template look_up<InShared>(level, entries, positions[done + i]);
#pragma unroll
                for (int i = done; i < done + kTogether; ++i) {
                    if (first + i * Threads < args.rows) mine[i * Threads * Stride] = features[i - done];
                }
            }
        }
    }

    template <int Stride, class Entry>
    static KILN_DEVICE const Entry* copy_feature(const Entry* entries, u32 count) {
        auto* copy = reinterpret_cast<Entry*>(ptx::shared_memory());
#pragma unroll 16
        for (u32 i = threadIdx.x; i < count; i += Threads) copy[i] = ptx::load_constant(entries + u64{i} * Stride);
        __syncthreads();
        return copy;
    }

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
