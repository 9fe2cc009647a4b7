#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

/// Gives both of the answers that a lane may get.
inline bool holds_nearby(bool holds, int place) {
    return holds || place == 0;
}

}  // namespace kiln::device::ptx
