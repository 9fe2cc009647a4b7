// A row whose output gradient is all zeros, or whose weight is 0, must add nothing, but 0 times NaN is NaN. So such a
// row goes through the network with features of 0, whatever its input.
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

/// Rows past the end are silent too. It returns a bit for each of the rows that are.
template <int Outputs, int Columns, int Tiles>
KILN_DEVICE u32 mute_silent_rows(const TrainArgs& args, Operand<Columns> (&features)[Tiles], int first_row,
                                 int next_row) {
    if (args.voices.data == nullptr) return 0;
    const int mine = lane_index() % (Tiles * kTileRows);
    if (next_row + mine < args.rows) ptx::prefetch(element_address(args.voices, next_row + mine, 0));
    const bool is_silent = first_row + mine >= args.rows || is_zero_row<Outputs>(args.voices, first_row + mine);
    const u32 of_rows = __ballot_sync(kAllLanes, is_silent);
    const u32 silent = of_rows >> Operand<Columns>::row_of(0);
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
        for (int i = 0; i < Columns / 4; ++i) {
            if ((silent >> (tile * kTileRows + i % 2 * 8) & 1) != 0) features[tile].pairs[i] = {};
        }
    }
    return of_rows;
}

/// The same as an encoding, for a launch that only encodes.
template <class Encoding, int Outputs>
struct Muted {
    static constexpr int kWidth = Encoding::kWidth;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        const auto& args = static_cast<const TrainArgs&>(*row.launch);
        MutingSink<Sink> muting{sink, args.voices.data != nullptr && is_zero_row<Outputs>(args.voices, row.index())};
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
