#pragma once

#include "encodings/octaves.cuh"

namespace kiln::device {

template <int Octaves, class Element>
struct Frequency {
    static constexpr int kWidth = 2 * Octaves;

    template <bool Unrolled, class T, class Sink>
    static KILN_DEVICE void expand(T x, int column, Sink& sink) {
#pragma unroll(Unrolled ? Octaves : 1)
        for (int octave = 0; octave < Octaves; ++octave) {
            const T turns = turns_at(x, octave);
            sink.put(column + 2 * octave, sine_of_turns<Element>(turns));
            sink.put(column + 2 * octave + 1, cosine_of_turns<Element>(turns));
        }
    }
};

}  // namespace kiln::device
