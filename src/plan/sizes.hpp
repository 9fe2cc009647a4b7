// The units that kernels count in.
#pragma once

#include "base/integers.hpp"

namespace kiln::detail {

constexpr int kWarp = 32;
constexpr int kWarpgroup = 128;
constexpr int kStepDepth = 16;
constexpr int kColumnsPerSlot = 4;

inline int padded(int columns) {
    return round_up(columns, kStepDepth);
}

/// On a tape.
inline int slots(int columns) {
    return padded(columns) / kColumnsPerSlot;
}

}  // namespace kiln::detail
