// An encoding of any size in a launch of its own, into the output or onto the tape.
#pragma once

#include "input.cuh"
#include "output.cuh"
#include "row_loop.cuh"
#include "tape.cuh"

namespace kiln::device {

/// NVRTC 12.0 takes this for true if it is written inside the member template that asks.
template <class Destination>
constexpr bool kMayHaveDenseRows = requires(const Destination& destination) {
    destination.dense_rows(0);
};

/// Gathers 32 columns of a warp's rows in shared memory, then writes them with the lanes along the columns.
template <int Width, class Destination>
class TransposingSink {
public:
    KILN_DEVICE TransposingSink(const Destination& destination, int first_row)
        : destination_(destination),
          first_row_(first_row),
          staging_(reinterpret_cast<Staging*>(ptx::shared_memory())[threadIdx.x / kWarpSize]) {}

    KILN_DEVICE void put(int column, float value) {
        constexpr int kRest = Width % kWarpSize;
        staging_[lane_index()][column % kWarpSize] = value;
        if (column % kWarpSize == kWarpSize - 1) flush<kWarpSize>(column + 1 - kWarpSize);
        if constexpr (kRest != 0) {
            if (column + 1 == Width) flush<kRest>(Width - kRest);
        }
    }

private:
    /// The extra column spreads the rows over the banks.
    using Staging = float[kWarpSize][kWarpSize + 1];

    template <int Columns>
    KILN_DEVICE void flush(int first_column) {
        __syncwarp();
        if (!store_densely<Columns>(first_column) && lane_index() < Columns) {
#pragma unroll 4
            for (int row = 0; row < kWarpSize; ++row) {
                destination_.store(first_row_ + row, first_column + lane_index(), staging_[row][lane_index()]);
            }
        }
        __syncwarp();
    }

    /// The usual output takes far fewer instructions, and keeps every lane busy however few the columns.
    template <int Columns>
    KILN_DEVICE bool store_densely(int first_column) {
        if constexpr (kMayHaveDenseRows<Destination>) {
            if (const MatrixView* view = destination_.dense_rows(first_row_)) {
                view->is_short ? store_as<Short, Columns>(*view, first_column)
                               : store_as<float, Columns>(*view, first_column);
                return true;
            }
        }
        return false;
    }

    template <class T, int Columns>
    KILN_DEVICE void store_as(const MatrixView& view, int first_column) {
        T* corner = static_cast<T*>(view.data) + (i64{first_row_} * Width + first_column);
#pragma unroll 8
        for (int round = 0; round < Columns; ++round) {
            const u32 place = round * kWarpSize + lane_index();
            const u32 row = place / Columns;
            const u32 column = place % Columns;
            corner[row * Width + column] = to_element<T>(view, staging_[row][column]);
        }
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
