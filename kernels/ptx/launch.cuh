// sm_90 can start a launch while the one before is finishing, which hides the gap between them.
#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

/// Lets the next launch start, and waits until the one before is complete. Always true.
///
/// A kernel's body must depend on the result: otherwise the compiler may move loads of constants above the wait.
KILN_DEVICE bool await_previous_launch() {
    u64 clock = 0;
#if TCNN_MIN_GPU_ARCH == 90
    asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait; mov.u64 %0, %%clock64;"
                 : "=l"(clock)::"memory");
#endif
    return clock != ~u64{0};
}

}  // namespace kiln::device::ptx
