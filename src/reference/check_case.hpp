// Seeded data on which a wrong kernel cannot hide, with the oracle's answer for it.
#pragma once

#include "config/spec.hpp"

#include <cstdint>
#include <span>
#include <vector>

namespace kiln::detail::reference {

struct CheckCase {
    std::vector<float> params;     ///< Exact in fp16, and scaled so that every layer's values are of order one.
    std::vector<float> input;      ///< Dense rows.
    std::vector<double> expected;  ///< Dense rows.
    double tolerance = 0;          ///< For `relative_error`.
};

CheckCase make_check_case(const Spec& spec, std::int64_t rows, std::uint32_t seed);

/// norm(got - want) / norm(want), dividing by 1 if `want` is all zero. Infinite if `got` is not finite.
double relative_error(std::span<const float> got, std::span<const double> want);

}  // namespace kiln::detail::reference
