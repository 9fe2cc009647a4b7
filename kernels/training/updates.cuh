// What one row adds to the two ends of an edge along x, packed for sorting, and where a level's updates lie in scratch.
//
// Updates are summed in integers, as only those have a quick atomic in shared memory. So they serve only the rows whose
// gradients lie in a window around the level's typical one. The other rows are left over, and are added in floats.
#pragma once

#include "buckets.cuh"
#include "level_jobs.cuh"

namespace kiln::device {

/// A level's gradients are multiplied by a power of two that takes a typical row's to `kTypicalUpdate`.
constexpr float kTypicalUpdate = 0x1p7F;
constexpr float kLargestUpdate = 0x1p15F;
constexpr float kLeastUpdate = 0x1p-2F;

/// The least update is then 256 units, and a sum has room for 32 of the largest.
constexpr float kUnitsPerUpdate = 0x1p10F;

/// The values are fp16 in either 16-bit precision. A row that is left over has one that holds just its number.
template <int Features>
struct alignas(update_bytes(Features) == 8 ? 8 : 4) Update {
    static constexpr u32 kWholeShare = 0x7FFF;
    static constexpr int kPairs = (Features + 1) / 2;

    /// From the top: an entry of the slice, how many of its lowest bits differ in the other end (4), and that end's
    /// share (15).
    u32 head;
    Packed<Fp16> pairs[kPairs];

    /// `entry` counts from the start of its slice, and `differing` is a run of lowest bits.
    static KILN_DEVICE Update of(u32 entry, u32 differing, u32 share, const float (&values)[Features], float weight) {
        Update update{entry << (32 - kMostSliceBits) | __popc(differing) << 15 | share};
#pragma unroll
        for (int f = 0; f < Features; f += 2)
            update.pairs[f / 2] = to_stored<Fp16>(FloatPair{values[f] * weight, values[(f + 1) % Features] * weight});
        return update;
    }

    /// Calls `add(place, units)` for each feature at both ends, where a slice has `Features` places for each entry.
    ///
    /// The bits of `order` change the order, so that lanes reach different banks, even with rows in one cell.
    template <class Add>
    KILN_DEVICE void for_each_term(u32 order, Add add) const {
        const u32 swap = (order & Features) != 0 ? ~0U : 0;
        const u32 differing = (1U << (head >> 15 & 15)) - 1;
        const u32 place = (head >> (32 - kMostSliceBits) ^ (differing & swap)) * Features | order % Features;
        const float second = static_cast<float>((head ^ swap) & kWholeShare) * (kUnitsPerUpdate / kWholeShare);
        u32 words[kPairs];
#pragma unroll
        for (int i = 0; i < kPairs; ++i) words[i] = __funnelshift_l(pairs[i].bits, pairs[i].bits, order % 2 * 16);
#pragma unroll
        for (int bit = 1; bit < kPairs; bit *= 2) {
#pragma unroll
            for (int i = 0; i < kPairs; ++i) {
                if ((i & bit) != 0) continue;
                const bool swaps = (order & 2 * bit) != 0;
                const u32 low = words[i];
                words[i] = swaps ? words[i | bit] : low;
                words[i | bit] = swaps ? low : words[i | bit];
            }
        }
#pragma unroll
        for (int f = 0; f < Features; ++f) {
            const FloatPair pair = widen(Packed<Fp16>{words[f / 2]});
            const float value = f % 2 == 0 ? pair.low : pair.high;
            add(place ^ f, value * (kUnitsPerUpdate - second));
            add(place ^ f ^ differing * Features, value * second);
        }
    }
};

/// A level's part of scratch. Its buckets are the slices, and then one for the rows that are left over.
template <class Table, int ChunkRows>
class LevelUpdates {
public:
    using Item = Update<Table::kShape.features>;
    static_assert(sizeof(Item) == update_bytes(Table::kShape.features));

    KILN_DEVICE LevelUpdates(const TrainArgs& args, const LevelJob& job)
        : first_(args.sorted + job.first_byte * args.scratch_rows), rows_(args.scratch_rows) {}

    /// What the gradients were multiplied by. With 0, nothing was sorted, and every row is left over.
    [[nodiscard]] KILN_DEVICE float& scale() const { return *reinterpret_cast<float*>(first_); }

    [[nodiscard]] KILN_DEVICE SortedChunks<Item, ChunkRows * Grid<Table>::kEdges, kUpdateBuckets> chunks() const {
        return {reinterpret_cast<unsigned short*>(&scale() + 1),
                reinterpret_cast<Item*>(first_ + kSliceStartBytes * rows_)};
    }

private:
    char* first_;
    i64 rows_;
};

}  // namespace kiln::device
