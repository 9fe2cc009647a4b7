// Encodings that treat each input by itself.
//
// An encoding has `kWidth` and `encode(row, column, sink)`, which calls `sink.put(column, value)` for each of its
// columns in order. A lane encodes one row, and the whole warp calls together. Where `Row::kUnrolled` holds, every loop
// unrolls, so that columns are constants and the sink can keep them in registers.
#pragma once

#include "encodings/ranges.cuh"

namespace kiln::device {

/// Applies `Features`, which expands one value into `Features::kWidth`, to each of a run of inputs.
template <int FirstInput, int Inputs, class Features, class Ranges>
struct EachInput {
    static constexpr int kWidth = Inputs * Features::kWidth;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
#pragma unroll(Row::kUnrolled ? Inputs : 1)
        for (int i = 0; i < Inputs; ++i) {
            const auto x = Ranges::to_unit(row.input(FirstInput + i), FirstInput + i);
            Features::template expand<Row::kUnrolled>(x, column + i * Features::kWidth, sink);
        }
    }
};

}  // namespace kiln::device
