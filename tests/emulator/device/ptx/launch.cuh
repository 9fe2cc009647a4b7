#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

inline bool await_previous_launch() {
    return true;
}

}  // namespace kiln::device::ptx
