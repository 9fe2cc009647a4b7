// Moves columns between the caller's views and scratch.
#pragma once

#include "counted.cuh"
#include "view_elements.cuh"

namespace kiln::device {

/// Unlike `read_element`, it sees what this launch has written. Only scratch is both written and read, and that is
/// fp32.
KILN_DEVICE float read_current(const MatrixView& view, int row, int column) {
    if (view.data == nullptr) return 0;
    return view.is_short ? read_element(view, row, column)
                         : *static_cast<const float*>(element_address(view, row, column));
}

/// For a warp's rows. Loads come in groups, since none may pass a store.
KILN_DEVICE void make_move(const ColumnMove& move, int first_row, int rows) {
    constexpr int kAtOnce = 4;
    const float share = 1.0F / static_cast<float>(move.columns);
    for (int first = lane_index(); first < rows * move.columns; first += kAtOnce * kWarpSize) {
        int their_rows[kAtOnce];
        int columns[kAtOnce];
        float values[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const int element = first + i * kWarpSize < rows * move.columns ? first + i * kWarpSize : first;
            const int row = __float2int_rd((static_cast<float>(element) + 0.5F) * share);
            their_rows[i] = first_row + row;
            columns[i] = element - row * move.columns;
            values[i] = read_current(move.from, their_rows[i], columns[i]);
            if (move.adds) values[i] += read_current(move.to, their_rows[i], columns[i]);
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            if (first + i * kWarpSize < rows * move.columns)
                write_element(move.to, their_rows[i], columns[i], values[i]);
        }
    }
}

/// A warp makes every move for its 32 rows, so each move may read what an earlier one wrote.
KILN_DEVICE void run_copy(const CopyArgs& args) {
    const int rows = rows_within(args.count, args.rows);
    const int stride = static_cast<int>(gridDim.x) * kCopyThreads;
    for (int first = static_cast<int>(blockIdx.x) * kCopyThreads + warp_index() * kWarpSize; first < rows;
         first += stride) {
#pragma unroll 1
        for (int number = 0; number < args.n_moves; ++number) {
            make_move(args.moves[number], first, rows - first < kWarpSize ? rows - first : kWarpSize);
            __syncwarp();
        }
    }
}

}  // namespace kiln::device
