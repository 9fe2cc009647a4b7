// Rows on which rounding to fp16 cannot change a gradient by much.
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

/// Draws each row again, several times at most, while a ReLU is near its kink or, if outputs must be `positive`, while
/// one is not clearly so.
SafeRows find_safe_rows(const Spec& spec, std::span<const float> params, std::int64_t rows, std::uint32_t seed,
                        bool positive);

}  // namespace kiln::detail::reference
