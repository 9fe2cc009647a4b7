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

}  // namespace kiln::device
