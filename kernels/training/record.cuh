// Starting a step, and noting what makes it unfit for the optimizer.
#pragma once

#include "arguments.cuh"
#include "prelude.cuh"

namespace kiln::device {

/// Stops well short of the largest float, so that sums of values that pass cannot overflow either.
KILN_DEVICE bool is_tame(float value) {
    return fabsf(value) < 1e28F;
}

KILN_DEVICE void note_non_finite(const TrainArgs& args) {
    atomicMax(&args.record->non_finite, 1U);
}

KILN_DEVICE void run_clear(const ClearArgs& args) {
    const i64 first = i64{blockIdx.x} * blockDim.x + threadIdx.x;
    if (first == 0 && args.record != nullptr) *args.record = {};
    for (i64 i = first; i < args.count / 4; i += i64{gridDim.x} * blockDim.x) {
        reinterpret_cast<Vector<float, 4>*>(args.gradients)[i] = {};
    }
    if (first < args.count % 4) args.gradients[args.count - 1 - first] = 0;
}

}  // namespace kiln::device
