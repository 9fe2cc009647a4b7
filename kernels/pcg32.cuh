#pragma once

#include "prelude.cuh"

namespace kiln::device {

/// The PCG32 stream that tiny-cuda-nn draws from.
class Pcg32 {
public:
    /// Reaches draw number `position` by squaring the generator's step.
    KILN_DEVICE Pcg32(u64 seed, u64 position) : state_((seed + kIncrement) * kMultiplier + kIncrement) {
        u64 multiplier = kMultiplier;
        u64 increment = kIncrement;
#pragma unroll 1
        for (; position != 0; position >>= 1) {
            if ((position & 1) != 0) state_ = state_ * multiplier + increment;
            increment *= multiplier + 1;
            multiplier *= multiplier;
        }
    }

    KILN_DEVICE u32 next() {
        const auto bits = static_cast<u32>(((state_ >> 18) ^ state_) >> 27);
        const auto rotation = static_cast<u32>(state_ >> 59);
        state_ = state_ * kMultiplier + kIncrement;
        return (bits >> rotation) | (bits << (-rotation & 31));
    }

    /// In [0, 1).
    KILN_DEVICE float next_fraction() {
        return static_cast<float>(next() >> 9) * 0x1p-23F;
    }

private:
    static constexpr u64 kMultiplier = 0x5851F42D4C957F2DULL;
    static constexpr u64 kIncrement = 3;

    u64 state_;
};

}  // namespace kiln::device
