#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace kiln::detail {

/// `a * b + c` with one rounding, as a GPU has it. mingw's `std::fma` often misses the last bit.
inline float fused_multiply_add(float a, float b, float c) {
    const double product = static_cast<double>(a) * b;  // This is exact.
    const double sum = product + c;
    const double share_of_c = sum - product;
    const double lost = (product - (sum - share_of_c)) + (c - share_of_c);
    // An inexact sum is made odd, so that the second rounding cannot take it for a tie.
    auto bits = std::bit_cast<std::int64_t>(sum);
    if (lost != 0 && std::isfinite(sum) && bits % 2 == 0) bits += (lost > 0) == (sum > 0) ? 1 : -1;
    return static_cast<float>(std::bit_cast<double>(bits));
}

}  // namespace kiln::detail
