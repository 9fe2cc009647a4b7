#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

inline float widen(Half value) {
    return emulator::current->widen(value.bits);
}

inline FloatPair widen(HalfPair pair) {
    return {widen(Half{static_cast<unsigned short>(pair.bits)}),
            widen(Half{static_cast<unsigned short>(pair.bits >> 16)})};
}

inline Half narrow(float value) {
    return {emulator::current->narrow(value)};
}
inline HalfPair narrow(FloatPair wide) {
    return {narrow(wide.low).bits | u32{narrow(wide.high).bits} << 16};
}

inline HalfPair multiply(HalfPair a, HalfPair b) {
    return narrow(FloatPair{widen(a).low * widen(b).low, widen(a).high * widen(b).high});
}

inline u32 positive_mask(HalfPair pair) {
    return (widen(pair).low > 0 ? 0xFFFFU : 0) | (widen(pair).high > 0 ? 0xFFFF0000U : 0);
}

inline HalfPair narrow_relu(FloatPair wide) {
    return narrow(FloatPair{fmaxf(wide.low, 0), fmaxf(wide.high, 0)});
}
inline HalfPair narrow_relu(HalfPair pair) {
    return narrow_relu(widen(pair));
}

}  // namespace kiln::device::ptx
