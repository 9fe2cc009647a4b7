#pragma once

#include "encodings/octaves.cuh"

namespace kiln::device {

template <int Octaves>
struct TriangleWave {
    static constexpr int kWidth = Octaves;

    template <bool Unrolled, class T, class Sink>
    static KILN_DEVICE void expand(T x, int column, Sink& sink) {
#pragma unroll(Unrolled ? Octaves : 1)
        for (int octave = 0; octave < Octaves; ++octave) {
            // Each octave is shifted by another quarter turn, and half a turn only flips the sign.
            const T turns = turns_at(x, octave);
            const T from_trough = octave % 2 == 0 ? turns : absolute(turns + 0.25F) - 0.5F;
            const float sign = octave % 4 == 1 || octave % 4 == 2 ? 1.0F : -1.0F;
            sink.put(column + octave, multiply_add(absolute(from_trough), 4 * sign, -sign));
        }
    }
};

}  // namespace kiln::device
