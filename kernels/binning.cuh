// Sorts scattered rows by position ahead of the lookups, so that a warp's rows share the entries of more levels.
//
// Entries that are neighbours along x lie side by side, so a bin is long along x and narrow across it.
#pragma once

#include "buckets.cuh"
#include "encodings/grid.cuh"
#include "input.cuh"

namespace kiln::device {

/// Two sorts, by the upper and then the lower half of a position's key.
template <class Table>
class Binning {
public:
    /// Sorts this block's chunk, unless the rows come in a good order already, as along rays.
    static KILN_DEVICE void sort_chunk(const InferArgs& args) {
        constexpr int kRows = kBinChunkRows / kBinThreads;
        const BucketSort<kBinThreads, kBins> sort;
        const bool is_binned = are_scattered(args);
        if (blockIdx.x == 0 && threadIdx.x == 0) *RowOrder::flag(args) = is_binned ? 1 : 0;
        if (!is_binned) return;

        const auto first = static_cast<int>(blockIdx.x * kBinChunkRows + threadIdx.x);
        float positions[kRows][kInputs];
        read_rows<kBinThreads>(args.input, args.rows, first, Part::kFirstInput, positions);
        u32 slots[kRows];  // A rank and a bin in one register, as there are few.
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
            const u32 bin = key_of(positions[i]) / kBins;
            slots[i] = first + i * kBinThreads < args.rows ? sort.enter(bin) * kBins + bin : 0;
        }
        sort.scan();
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
            const BinnedRow row{{positions[i][0], positions[i][1 % kInputs], positions[i][kInputs - 1]},
                                first + i * kBinThreads};
            const u32 place = sort.start(slots[i] % kBins) + slots[i] / kBins;
            if (row.row < args.rows) sort.template staged<BinnedRow>()[place] = row;
        }
        chunks_of(args).store(sort, kBins);
    }

    /// Collects this block's bin from the chunks, and puts it in its place.
    template <int Threads>
    static KILN_DEVICE void sort_bin(const InferArgs& args) {
        constexpr int kLanes = kBinChunkRows / kBins;
        constexpr int kAtOnce = 2;
        if (*RowOrder::flag(args) == 0) return;
        using Sort = BucketSort<Threads, kBins>;
        auto* staged = Sort::template staged<Vector<u32, 4>>();
        u32& before = staged[kStagedBinRows].at[0];
        if (threadIdx.x == 0) before = 0;
        const Sort sort;
        const auto chunks = chunks_of(args);
        const u32 n_chunks = (args.rows + kBinChunkRows - 1) / kBinChunkRows;
        const u32 own_before = chunks.template for_each_in<Threads, kLanes, kAtOnce>(
            blockIdx.x, n_chunks, [&](const BinnedRow& row) { sort.enter(key_of(row.position) % kBins); });
        if (own_before != 0) atomicAdd(&before, own_before);
        sort.scan();
        auto* bin = reinterpret_cast<Vector<u32, 4>*>(RowOrder::rows(args) + before);
        chunks.template for_each_in<Threads, kLanes, kAtOnce>(blockIdx.x, n_chunks, [&](const BinnedRow& row) {
            Vector<u32, 4> words;
            memcpy(&words, &row, sizeof words);
            const u32 place = atomicAdd(&sort.start(key_of(row.position) % kBins), 1U);
            if (place < kStagedBinRows) {
                staged[place] = words;
            } else {
                store_whole(bin[place].at, words);
            }
        });
        __syncthreads();
        for (u32 i = threadIdx.x; i < sort.start(kBins) && i < kStagedBinRows; i += Threads)
            store_whole(bin[i].at, staged[i]);
    }

private:
    using Part = Grid<Table>;
    static constexpr int kDims = Part::kDims;
    static constexpr int kInputs = Part::kInputs;  ///< A binned row holds these, as the caller gave them.
    static constexpr int kKeyBits = 18;
    static constexpr int kBitsAlongX = kDims == 3 ? 6 : 8;
    static_assert(1 << kKeyBits == kBins * kBins && (kDims == 2 || kDims == 3) && kInputs <= 3);

    static KILN_DEVICE SortedChunks<BinnedRow, kBinChunkRows, kBins> chunks_of(const InferArgs& args) {
        return {reinterpret_cast<unsigned short*>(RowOrder::flag(args) + 1), RowOrder::rows(args) + args.scratch_rows};
    }

    /// Positions outside the grid wrap around.
    static KILN_DEVICE u32 cell_of(float unit, int bits) {
        return static_cast<u32>(__float2int_rd(unit * static_cast<float>(1 << bits))) & ((1U << bits) - 1);
    }

    /// Puts a 0 above each of 8 bits.
    static KILN_DEVICE u32 spread(u32 bits) {
        bits = (bits | bits << 4) & 0x0F0F;
        bits = (bits | bits << 2) & 0x3333;
        return (bits | bits << 1) & 0x5555;
    }

    static KILN_DEVICE u32 key_of(const float* inputs) {
        float raw[kInputs];
#pragma unroll
        for (int i = 0; i < kInputs; ++i) raw[i] = inputs[i];
        const auto position = Part::position_of(raw);
        constexpr int kBits = (kKeyBits - kBitsAlongX) / (kDims - 1);
        u32 across = cell_of(position.at[1], kBits);
        if constexpr (kDims == 3) across = spread(across) | spread(cell_of(position.at[2], kBits)) << 1;
        return across << kBitsAlongX | cell_of(position.at[0], kBitsAlongX);
    }

    /// Every block takes the same sample, a few runs of neighbouring rows, and so comes to the same verdict. Rows that
    /// crowd into a few bins count as ordered too.
    static KILN_DEVICE bool are_scattered(const InferArgs& args) {
        constexpr int kRuns = kBinThreads / kWarpSize;
        float position[1][kInputs];
        read_rows<0>(args.input, args.rows, warp_index() * (args.rows / kRuns) + lane_index(), Part::kFirstInput,
                     position);
        const u32 bin = key_of(position[0]) / kBins;
        return __syncthreads_count(bin == __shfl_sync(kAllLanes, bin, lane_index() ^ 1)) < kBinThreads / 16;
    }
};

}  // namespace kiln::device
