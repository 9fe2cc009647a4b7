// The units that kernels count in.
#pragma once

#include "base/integers.hpp"
#include "layouts.cuh"

namespace kiln::detail {

using device::kColumnsPerSlot;
using device::kStepDepth;
using device::padded;

constexpr int kWarp = device::kWarpSize;
constexpr int kWarpgroup = 128;

/// On a tape.
inline int slots(int columns) {
    return padded(columns) / kColumnsPerSlot;
}

}  // namespace kiln::detail
