// An encoding of any size in a launch of its own, into the output or onto the tape.
#pragma once

#include "input.cuh"
#include "output.cuh"
#include "row_loop.cuh"
#include "tape.cuh"

namespace kiln::device {

/// Gathers 32 columns of a warp's rows in shared memory, then writes them with the lanes along the columns.
template <int Width, class Destination>
class TransposingSink {
public:
    KILN_DEVICE TransposingSink(const Destination& destination, int first_row)
        : destination_(destination),
          first_row_(first_row),
          staging_(reinterpret_cast<Staging*>(ptx::shared_memory())[threadIdx.x / kWarpSize]) {}

    KILN_DEVICE void put(int column, float value) {
        const int filled = column % kWarpSize + 1;
        staging_[lane_index()][filled - 1] = value;
        if (filled == kWarpSize || column + 1 == Width) flush(column + 1 - filled, filled);
    }

private:
    /// The extra column spreads the rows over the banks.
    using Staging = float[kWarpSize][kWarpSize + 1];

    KILN_DEVICE void flush(int first_column, int columns) {
        __syncwarp();
        if (lane_index() < columns) {
#pragma unroll 4
            for (int row = 0; row < kWarpSize; ++row) {
                destination_.store(first_row_ + row, first_column + lane_index(), staging_[row][lane_index()]);
            }
        }
        __syncwarp();
    }

    const Destination& destination_;
    int first_row_;
    Staging& staging_;
};

template <int Threads, bool Unrolled, class Encoding, class Destination>
KILN_DEVICE void run_encode(const InferArgs& args) {
    const Destination destination(args);
    for (RowLoop<Threads, Threads> loop(args.covered_rows); loop.more(); loop.advance()) {
        TransposingSink<Encoding::kWidth, Destination> sink(destination, loop.row());
        Encoding::encode(InputRow<Unrolled>(args, loop.row() + lane_index()), 0, sink);
    }
}

}  // namespace kiln::device
