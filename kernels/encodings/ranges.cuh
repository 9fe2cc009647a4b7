// From the caller's inputs to the unit range that encodings are meant for.
#pragma once

#include "scalar.cuh"

namespace kiln::device {

struct UnitRanges {
    template <class T>
    static KILN_DEVICE T to_unit(T x, int /*input*/) {
        return x;
    }
};

struct InputRange {
    float low;
    float scale;
};

/// `Table` has `range(input)`.
template <class Table>
struct InputRanges {
    /// Subtracting first keeps a narrow range far from 0 exact.
    template <class T>
    static KILN_DEVICE T to_unit(T x, int input) {
        const InputRange range = Table::range(input);
        // As a multiply-add it is rounded here, where a product could fuse with whatever follows.
        return multiply_add(x - range.low, range.scale, 0);
    }
};

/// A run of a row's inputs, for a part that takes them together. `convert` makes `kWidth` values of the raw ones.
template <int First, int Count, class Ranges>
struct GivenInputs {
    static constexpr int kFirstInput = First;
    static constexpr int kInputs = Count;
    static constexpr int kWidth = Count;

    template <class T>
    static KILN_DEVICE void convert(const T* raw, T* values) {
#pragma unroll(Count <= 64 ? Count : 1)
        for (int i = 0; i < Count; ++i) values[i] = Ranges::to_unit(raw[i], First + i);
    }
};

template <class Inputs, class Row>
KILN_DEVICE void read_inputs(const Row& row, typename Row::Scalar* values) {
    typename Row::Scalar raw[Inputs::kInputs];
#pragma unroll(Inputs::kInputs <= 64 ? Inputs::kInputs : 1)
    for (int i = 0; i < Inputs::kInputs; ++i) raw[i] = row.input(Inputs::kFirstInput + i);
    Inputs::convert(raw, values);
}

}  // namespace kiln::device
