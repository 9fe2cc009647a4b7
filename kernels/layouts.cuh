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

KILN_LAYOUT int padded(int columns) {
    return (columns + kStepDepth - 1) / kStepDepth * kStepDepth;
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

/// Some columns of one of the values that a fused graph keeps in registers. Value 0 is the features.
struct Piece {
    int value;
    int first;
    int count;
};

}  // namespace kiln::device
