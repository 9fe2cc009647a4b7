// A row whose output gradient is all zeros must add nothing, but 0 times NaN is NaN. So such a row goes through the
// network with features of 0, whatever its input.
#pragma once

#include "tile.cuh"
#include "view_elements.cuh"

namespace kiln::device {

/// A view that is missing counts as zeros.
template <int Columns>
KILN_DEVICE bool is_zero_row(const MatrixView& view, int row) {
    bool is_zero = true;
#pragma unroll 1
    for (int column = 0; view.data != nullptr && is_zero && column < Columns; ++column)
        is_zero = read_element(view, row, column) == 0;
    return is_zero;
}

/// Whether a first-order pass has its gradient from the caller, and no use for its outputs.
KILN_DEVICE bool may_mute(const TrainArgs& args) {
    return !args.with_loss && args.predictions.data == nullptr;
}

/// Rows past the end are silent too.
template <int Outputs, int Columns, int Tiles>
KILN_DEVICE void mute_silent_rows(const TrainArgs& args, Operand<Columns> (&features)[Tiles], int first_row,
                                  int next_row) {
    if (!may_mute(args)) return;
    const int mine = lane_index() % (Tiles * kTileRows);
    if (next_row + mine < args.rows) ptx::prefetch(element_address(args.signal, next_row + mine, 0));
    const bool is_silent = first_row + mine >= args.rows || is_zero_row<Outputs>(args.signal, first_row + mine);
    const u32 silent = __ballot_sync(kAllLanes, is_silent) >> Operand<Columns>::row_of(0);
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
        for (int i = 0; i < Columns / 4; ++i) {
            if ((silent >> (tile * kTileRows + i % 2 * 8) & 1) != 0) features[tile].pairs[i] = {};
        }
    }
}

/// The same as an encoding, for a launch that only encodes.
template <class Encoding, int Outputs>
struct Muted {
    static constexpr int kWidth = Encoding::kWidth;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        const auto& args = static_cast<const TrainArgs&>(*row.launch);
        MutingSink<Sink> muting{sink, may_mute(args) && is_zero_row<Outputs>(args.signal, row.index())};
        Encoding::encode(row, column, muting);
    }

private:
    template <class Sink>
    struct MutingSink {
        Sink& sink;
        bool is_silent;

        KILN_DEVICE void put(int column, float value) { sink.put(column, is_silent ? 0.0F : value); }
    };
};

}  // namespace kiln::device
