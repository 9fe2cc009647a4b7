// Calls whose number of rows lies in device memory. They have kernels of their own, in which it takes a register.
#pragma once

#include "arguments.cuh"
#include "prelude.cuh"

namespace kiln::device {

/// How many of a launch's rows lie before the count.
KILN_DEVICE int rows_within(const RowCount& count, int rows) {
    if (count.rows == nullptr) return rows;
    const i64 left = *count.rows - count.first_row;
    return left < 0 ? 0 : left < rows ? static_cast<int>(left) : rows;
}

KILN_DEVICE void cover_rows(InferArgs& args, int rows) {
    args.rows = rows;
    args.covered_rows = round_up(rows, args.covering.granule) * args.covering.tile_stride;
}

/// As the host would have passed them, had it known the count.
KILN_DEVICE InferArgs with_counted_rows(InferArgs args) {
    cover_rows(args, rows_within({args.row_count, args.first_row}, args.rows));
    return args;
}

KILN_DEVICE TrainArgs with_counted_rows(TrainArgs args) {
    cover_rows(args, rows_within({args.row_count, args.first_row}, args.rows));
    if (args.row_count == nullptr) return args;
    const i64 bound = args.batch_rows;
    args.batch_rows = *args.row_count < bound ? *args.row_count : bound;
    if (!args.with_loss) return args;
    args.weight *= static_cast<float>(bound) / static_cast<float>(args.batch_rows);
    // With no rows there is nothing to learn from, and so no step.
    if (args.batch_rows <= 0 && threadIdx.x == 0) args.record->non_finite = 1;
    return args;
}

}  // namespace kiln::device
