// What the periodic encodings share.
#pragma once

#include "encodings/each_input.cuh"

namespace kiln::device {

/// 2^(octave - 1) * x, less the nearest integer. Every step is exact, so high octaves lose nothing.
template <class T>
KILN_DEVICE T turns_at(T x, int octave) {
    const T lowest = x * 0.5F - rintf(value_of(x) * 0.5F);
    const T turns = lowest * __uint_as_float(static_cast<u32>(127 + octave) << 23);
    // rintf would queue with the sines. Adding this rounds too, up to 2^22.
    constexpr float kRounder = 0x1.8p23F;
    return turns - (octave <= 22 ? value_of(turns) + kRounder - kRounder : rintf(value_of(turns)));
}

}  // namespace kiln::device
