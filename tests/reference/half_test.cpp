#include "base/half.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>

using namespace kiln::detail;

TEST_CASE("every finite half has its defined value, and floats round to the nearest, ties to even") {
    int wrong = 0;
    for (std::uint16_t half = 0; half < 0x7C00; ++half) {
        const int exponent = half >> 10;
        const float step = std::ldexp(1.0F, std::max(exponent, 1) - 25);
        const float value = static_cast<float>((half & 0x3FF) + (exponent > 0 ? 1024 : 0)) * step;
        const float midpoint = value + step / 2;
        const bool right = from_half(half) == value && from_half(half | 0x8000) == -value && to_half(value) == half &&
                           to_half(-value) == (half | 0x8000) && to_half(midpoint) == half + (half & 1) &&
                           to_half(std::nextafter(midpoint, 0.0F)) == half &&
                           to_half(std::nextafter(midpoint, 1e9F)) == half + 1;
        wrong += right ? 0 : 1;
    }
    CHECK(wrong == 0);
}

TEST_CASE("infinities and NaN carry over") {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    CHECK(from_half(to_half(kInfinity)) == kInfinity);
    CHECK(from_half(to_half(-1e9F)) == -kInfinity);
    CHECK(std::isnan(from_half(to_half(std::numeric_limits<float>::quiet_NaN()))));
    CHECK(std::isnan(from_half(0x7C01)));
}
