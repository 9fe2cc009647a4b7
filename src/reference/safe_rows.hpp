// Rows on which rounding to 16 bits cannot change a gradient by much.
#pragma once

#include "config/spec.hpp"

#include <cstdint>
#include <span>
#include <vector>

namespace kiln::detail::reference {

struct SafeRows {
    std::vector<float> input;  ///< Dense rows.
    std::vector<bool> safe;    ///< True for at least half of them.
    double safety = 0;         ///< The least among those. From 1 up, rounding is very unlikely to matter.
};

struct Demands {
    int order = 1;          ///< Of the derivatives, whose jumps a row must stay away from.
    bool positive = false;  ///< The outputs must clearly be so.
};

/// Draws each row again, several times at most, while it does not meet the demands.
SafeRows find_safe_rows(const Spec& spec, std::span<const float> params, std::int64_t rows, std::uint32_t seed,
                        Demands demands);

}  // namespace kiln::detail::reference
