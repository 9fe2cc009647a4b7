// The values that gradients and grids start from.
#pragma once

#include "arguments.cuh"
#include "marked_params.cuh"
#include "pcg32.cuh"

namespace kiln::device {

KILN_DEVICE void run_clear(const ClearArgs& args) {
    const i64 first = i64{blockIdx.x} * blockDim.x + threadIdx.x;
    if (first == 0 && args.record != nullptr) *args.record = {};
    if (first == 0 && args.outputs != nullptr)
        *args.outputs = (args.count == 0 ? *args.outputs : 0) | args.added_outputs;
    for (i64 i = first; i < args.n_instances; i += i64{gridDim.x} * blockDim.x) args.has_rows[i] = 0;
    const auto clear_four = [&](i64 param) { store_whole(args.gradients + param, Vector<float, 4>{}); };
    const auto clear_up_to = [&](i64 from, i64 end) {
#pragma unroll 1
        for (i64 i = from / 4 + first; 4 * i < end && i < args.count / 4; i += i64{gridDim.x} * blockDim.x)
            clear_four(4 * i);
    };
    const bool marks_come_first = args.marks.params.end < args.overwritten.end;
    const ParamRun earlier = marks_come_first ? args.marks.params : args.overwritten;
    const ParamRun later = marks_come_first ? args.overwritten : args.marks.params;
    clear_up_to(0, earlier.first);
    clear_up_to(earlier.end, later.first);
    clear_up_to(later.end, args.count);
    if (args.marks.touched != nullptr) for_each_marked<true>(args.marks, false, clear_four);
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
