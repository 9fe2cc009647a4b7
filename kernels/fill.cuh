// The values that gradients and grids start from.
#pragma once

#include "arguments.cuh"
#include "pcg32.cuh"

namespace kiln::device {

KILN_DEVICE void run_clear(const ClearArgs& args) {
    const i64 first = i64{blockIdx.x} * blockDim.x + threadIdx.x;
    if (first == 0 && args.record != nullptr) *args.record = {};
    if (first == 0 && args.outputs != nullptr)
        *args.outputs = (args.count == 0 ? *args.outputs : 0) | args.added_outputs;
    for (i64 i = first; i < args.count / 4; i += i64{gridDim.x} * blockDim.x) {
        reinterpret_cast<Vector<float, 4>*>(args.gradients)[i] = {};
    }
    if (first < args.count % 4) args.gradients[args.count - 1 - first] = 0;
}

KILN_DEVICE void run_randomize(const RandomizeArgs& args) {
    for (i64 i = i64{blockIdx.x} * blockDim.x + threadIdx.x; i < args.stride; i += i64{gridDim.x} * blockDim.x) {
        Pcg32 random(args.seed, args.first_draw + 4 * i);
#pragma unroll 1
        for (i64 place = i; place < args.count; place += args.stride)
            args.values[place] = __fmul_rn(random.next_fraction() * 2 - 1, args.bound) + args.center;
    }
}

}  // namespace kiln::device
