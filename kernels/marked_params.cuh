#pragma once

#include "gradient_marks.cuh"
#include "vectors.cuh"

namespace kiln::device {

/// Calls `work` with the first of every four parameters that is marked, or with `all` of every four. With `Erases`, no
/// mark is left.
template <bool Erases, class Work>
KILN_DEVICE void for_each_marked(const GradientMarks& marks, bool all, Work work) {
    using Sixteen = Vector<u32, 4>;
    const auto spans = static_cast<u32>(marks.params.size() / kParamsPerSpan);
    const u32 warps = gridDim.x * blockDim.x / kWarpSize;
    Sixteen* mine = reinterpret_cast<Sixteen*>(marks.touched) + lane_index() / 4;
    all = all || *marks.is_lent != 0;
    u32 span = (blockIdx.x * blockDim.x + threadIdx.x) / kWarpSize;
#pragma unroll 1
    for (Sixteen next = span < spans ? mine[8 * span] : Sixteen{}; span < spans; span += warps) {
        u32 bits = all ? 0xFFFF : 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) bits |= next.at[i] * 0x01020408 >> 24 << 4 * i;  // A bit from each byte.
        if (span + warps < spans) next = mine[8 * (span + warps)];
        if constexpr (Erases) {
            __syncwarp();
            if (bits != 0 && lane_index() % 4 == 0) store_whole(mine[8 * span].at, Sixteen{});
        }
#pragma unroll 1
        for (; bits != 0; bits &= bits - 1) {
            const int round = __ffs(static_cast<int>(bits)) - 1;
            work(marks.params.first + i64{span} * kParamsPerSpan + (round * kWarpSize + lane_index()) * 4);
        }
    }
}

}  // namespace kiln::device
