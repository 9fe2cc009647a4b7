#include "base/fused.hpp"

#include <doctest/doctest.h>

#include <initializer_list>
#include <limits>

using kiln::detail::fused_multiply_add;

TEST_CASE("a fused multiply and add rounds once") {
    CHECK(fused_multiply_add(1 + 0x1p-23F, 1 - 0x1p-23F, -1) == -0x1p-46F);
    // Each product lies halfway between two floats, and the addend is too small for a double to keep.
    for (const float sign : {1.0F, -1.0F}) {
        CHECK(fused_multiply_add(sign * 97, 172961, sign * 0x1p-40F) == sign * 16777218);
        CHECK(fused_multiply_add(sign * 97, 172961, 0) == sign * 16777216);
        CHECK(fused_multiply_add(sign * 1549, 10831, sign * -0x1p-40F) == sign * 16777218);
        CHECK(fused_multiply_add(sign * 1549, 10831, 0) == sign * 16777220);
    }
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    CHECK(fused_multiply_add(-kInfinity, 2, 1) == -kInfinity);
    CHECK(fused_multiply_add(0x1p100F, 0x1p100F, 1) == kInfinity);
    CHECK(std::isnan(fused_multiply_add(kInfinity, 0, 1)));
}
