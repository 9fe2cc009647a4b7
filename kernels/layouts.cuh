// Layouts that the host, which sets memory aside, and the kernels, which use it, must agree on. Both include this file.
#pragma once

#ifdef __CUDACC__
#define KILN_LAYOUT __device__ constexpr
#else
#define KILN_LAYOUT constexpr
#endif

namespace kiln::device {

constexpr int kWarpSize = 32;
constexpr int kTileRows = 16;

/// The columns of an operand that one MMA consumes.
constexpr int kStepDepth = 16;

/// A slot of a tape holds one pair from each lane.
constexpr int kColumnsPerSlot = 4;

/// The first slot of each record holds the tile's units, and the first layer's input follows.
constexpr int kUnitSlot = 0;
constexpr int kFirstInputSlot = 1;

KILN_LAYOUT int round_up(int number, int multiple) {
    return (number + multiple - 1) / multiple * multiple;
}

KILN_LAYOUT int padded(int columns) {
    return round_up(columns, kStepDepth);
}

/// How a layer keeps its activation's slopes for the backward pass.
enum class SlopeForm { none, bits, values };

/// Bits come sixteen pairs to a slot.
KILN_LAYOUT int slope_slots(SlopeForm form, int columns) {
    const int pairs = columns / kColumnsPerSlot;
    return form == SlopeForm::none ? 0 : form == SlopeForm::bits ? (pairs + 15) / 16 : pairs;
}

/// On sm_90, so many columns of ones follow a layer's inputs on a shared tape, and sum the gradient of its biases.
constexpr int kOnesColumns = 8;

/// A copy of a layer's gradient in shared memory. The biases are the first column after the padded inputs, and the
/// columns after them spread the rows over the banks.
KILN_LAYOUT int pool_stride(int inputs) {
    return padded(inputs) + kOnesColumns;
}

KILN_LAYOUT int pool_floats(int outputs, int inputs) {
    return padded(outputs) * pool_stride(inputs);
}

/// Of a tape in shared memory, which has a record for each tile of each warp.
KILN_LAYOUT int pairs_before_warp(int warp, int tiles, int record_slots) {
    return warp * tiles * record_slots * kWarpSize;
}

/// A count and a start for each bucket of a sort, and one more for the end.
KILN_LAYOUT int bucket_bytes(int buckets) {
    return 8 * buckets + 16;
}

/// Sorted updates: a level is cut into slices of a power of two of entries.
constexpr int kMostSlices = 256;
constexpr int kMostSliceBits = 13;
constexpr int kUpdateBuckets = kMostSlices + kWarpSize;  ///< One more than slices, in whole warps.
constexpr int kMostSortedLevels = 32;                    ///< In one launch.
constexpr int kSliceStartBytes = 8;  ///< For each row of scratch: enough for a chunk's table, from 128 rows on.

KILN_LAYOUT int update_bytes(int features) {
    return 4 + 4 * ((features + 1) / 2);
}

/// In shared memory, a chunk's updates lie between the buckets and a scale for each level.
KILN_LAYOUT int sort_bytes(int update_bytes_a_chunk) {
    return bucket_bytes(kUpdateBuckets) + update_bytes_a_chunk + 4 * kMostSortedLevels;
}

/// Binned rows.
constexpr int kBins = 512;
constexpr int kBinThreads = 512;
constexpr int kBinChunkRows = 4096;
constexpr int kStagedBinRows = 2560;  ///< A bin with more writes the rest one by one.
constexpr int kBinnedRowBytes = 16;
constexpr int kLeastBinnedRows = 1024;
constexpr int kBinScratchBytes = 2 * kBinnedRowBytes + 2;  ///< For each row. The 2 hold the chunks' tables.

/// Some columns of one of the values that a fused graph keeps in registers. Value 0 is the features.
struct Piece {
    int value;
    int first;
    int count;
};

}  // namespace kiln::device
