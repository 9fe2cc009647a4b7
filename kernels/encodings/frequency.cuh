#pragma once

#include "encodings/octaves.cuh"

namespace kiln::device {

template <int Octaves, class Element>
struct Frequency {
    static constexpr int kWidth = 2 * Octaves;

    template <bool Unrolled, class T, class Sink>
    static KILN_DEVICE void expand(T x, int column, Sink& sink) {
        // The special function unit is slow. In 16 bits, two octaves of three double the angle before them.
        constexpr int kPeriod = kIs16Bits<Element> ? 3 : 1;
        T sine{};
        T cosine{};
#pragma unroll(Unrolled ? Octaves : 1)
        for (int octave = 0; octave < Octaves; ++octave) {
            if (octave % kPeriod == 0) {
                const T turns = turns_at(x, octave);
                sine = sine_of_turns<Element>(turns);
                cosine = cosine_of_turns<Element>(turns);
            } else {
                const T twice_sine = sine + sine;
                const T doubled_cosine = 1.0F - twice_sine * sine;
                sine = twice_sine * cosine;
                cosine = doubled_cosine;
            }
            sink.put(column + 2 * octave, sine);
            sink.put(column + 2 * octave + 1, cosine);
        }
    }
};

}  // namespace kiln::device
