// What the periodic encodings share.
#pragma once

#include "ops/limits.hpp"
#include "ops/part.hpp"

#include <cmath>

namespace kiln::detail {

inline int read_octaves(Keys& keys) {
    return keys.integer("n_frequencies", 12, {1, limits::kFrequencies});
}

/// 2^exponent * x less the nearest integer. It is exact, so high octaves are as accurate as low ones.
inline double phase(double x, int exponent) {
    const double turns = std::ldexp(x, exponent);
    return turns - std::rint(turns);
}

}  // namespace kiln::detail
