#pragma once

#include "activations.cuh"
#include "encodings/each_input.cuh"

namespace kiln::device {

/// An activation as a node of its own.
template <class Kind, class Element>
struct Activated {
    static constexpr int kWidth = 1;

    template <bool Unrolled, class T, class Sink>
    static KILN_DEVICE void expand(T x, int column, Sink& sink) {
        sink.put(column, Kind::template of<Element>(x));
    }
};

}  // namespace kiln::device
