#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

inline bool await_turn() {
    return true;
}

}  // namespace kiln::device::ptx
