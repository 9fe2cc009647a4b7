#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

template <bool Bfloat>
float widen_bits(unsigned short bits) {
    return emulator::current->widen(bits, Bfloat);
}

template <bool Bfloat>
unsigned short narrow_bits(float value) {
    return emulator::current->narrow(value, Bfloat);
}

inline FloatPair widen(HalfPair pair) {
    return {widen_bits<KILN_BFLOAT16>(static_cast<unsigned short>(pair.bits)),
            widen_bits<KILN_BFLOAT16>(static_cast<unsigned short>(pair.bits >> 16))};
}

inline HalfPair narrow(FloatPair wide) {
    return {narrow_bits<KILN_BFLOAT16>(wide.low) | u32{narrow_bits<KILN_BFLOAT16>(wide.high)} << 16};
}

inline HalfPair multiply_add(HalfPair a, HalfPair b, HalfPair c) {
    return narrow(FloatPair{widen(a).low * widen(b).low + widen(c).low, widen(a).high * widen(b).high + widen(c).high});
}

inline HalfPair twice(HalfPair pair, bool high) {
    return {(high ? pair.bits >> 16 : pair.bits & 0xFFFFU) * 0x10001U};
}

inline u32 positive_mask(HalfPair pair) {
    return (widen(pair).low <= 0 ? 0 : 0xFFFFU) | (widen(pair).high <= 0 ? 0 : 0xFFFF0000U);
}

inline HalfPair narrow_relu(FloatPair wide) {
    return narrow(FloatPair{wide.low <= 0 ? 0 : wide.low, wide.high <= 0 ? 0 : wide.high});
}
inline HalfPair narrow_relu(HalfPair pair) {
    return narrow_relu(widen(pair));
}

inline HalfPair multiply_add_relu(HalfPair a, HalfPair b, HalfPair c) {
    return narrow_relu(multiply_add(a, b, c));
}

}  // namespace kiln::device::ptx
