#pragma once

#include "encodings/each_input.cuh"

namespace kiln::device {

/// Its two floats are given by their bits.
template <u32 Scale, u32 Offset>
struct Identity {
    static constexpr int kWidth = 1;

    template <class T>
    static KILN_DEVICE T of(T x) {
        constexpr bool kPlain = Scale == 0x3F800000U && Offset << 1 == 0;
        return kPlain ? x : multiply_add(x, __uint_as_float(Scale), __uint_as_float(Offset));
    }

    template <bool Unrolled, class T, class Sink>
    static KILN_DEVICE void expand(T x, int column, Sink& sink) {
        sink.put(column, of(x));
    }
};

}  // namespace kiln::device
