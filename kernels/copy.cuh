// Moves columns between the caller's views and scratch.
#pragma once

#include "view_elements.cuh"

namespace kiln::device {

/// Unlike `read_element`, it sees what this launch has written. Only scratch is both written and read, and that is
/// fp32.
KILN_DEVICE float read_current(const MatrixView& view, int row, int column) {
    if (view.data == nullptr) return 0;
    return view.is_short ? read_element(view, row, column)
                         : *static_cast<const float*>(element_address(view, row, column));
}

/// A warp makes every move for its 32 rows, so each move may read what an earlier one wrote.
KILN_DEVICE void run_copy(const CopyArgs& args) {
    const int stride = static_cast<int>(gridDim.x) * kCopyThreads;
    for (int first = static_cast<int>(blockIdx.x) * kCopyThreads + warp_index() * kWarpSize; first < args.rows;
         first += stride) {
        const int rows = args.rows - first < kWarpSize ? args.rows - first : kWarpSize;
#pragma unroll 1
        for (int number = 0; number < args.n_moves; ++number) {
            const ColumnMove& move = args.moves[number];
            for (int i = lane_index(); i < rows * move.columns; i += kWarpSize) {
                const int row = first + i / move.columns;
                const int column = i % move.columns;
                const float value = read_current(move.from, row, column);
                write_element(move.to, row, column, move.adds ? read_current(move.to, row, column) + value : value);
            }
            __syncwarp();
        }
    }
}

}  // namespace kiln::device
