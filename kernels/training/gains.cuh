// A network may magnify or shrink a gradient on its way back, past the range of fp16. So each transposed matrix is
// stored divided by its gain: a power of two near what its layer does to a typical gradient. fp32 arithmetic undoes
// that.
#pragma once

#include "arguments.cuh"
#include "ptx/memory.cuh"
#include "scalar.cuh"

namespace kiln::device {

KILN_DEVICE float power_of_two(int exponent) {
    return __uint_as_float(static_cast<u32>(127 + (exponent < -126 ? -126 : exponent > 127 ? 127 : exponent)) << 23);
}

KILN_DEVICE int exponent_from(const Gains& gains, int first_layer) {
    int exponent = 0;
    // As a plain loop, this adds to the stack of a wide chain on sm_75.
    [[maybe_unused]] constexpr int kAtOnce = TCNN_MIN_GPU_ARCH < 80 ? 4 : 1;
#pragma unroll kAtOnce
    for (int layer = first_layer; layer < gains.layers; ++layer)
        exponent += ptx::load_constant(gains.exponents + layer);
    return exponent;
}

/// The product of the gains from a layer on. The gradient of that layer's inputs has been divided by it.
template <class Element>
KILN_DEVICE float gain_from(const Gains& gains, int first_layer) {
    return kSame<Element, Fp16> ? power_of_two(exponent_from(gains, first_layer)) : 1;
}

/// The same for a whole warp, with one trip to memory: each lane holds one of the first layers' exponents.
class WarpGains {
public:
    KILN_DEVICE explicit WarpGains(const Gains& gains)
        : gains_(gains),
          own_(TCNN_HALF_PRECISION && lane_index() < gains.layers ? ptx::load_constant(gains.exponents + lane_index())
                                                                  : 0) {}

    [[nodiscard]] KILN_DEVICE float from(int first_layer) const {
        if constexpr (!TCNN_HALF_PRECISION) return 1;
        return power_of_two(sum_over_warp(lane_index() >= first_layer ? own_ : 0) +
                            exponent_from(gains_, first_layer > kWarpSize ? first_layer : kWarpSize));
    }

private:
    const Gains& gains_;
    int own_;
};

/// The mean square of a run of values: of them all, or of an even sample of a long run. The whole block calls it.
KILN_DEVICE float mean_square(const float* values, int count) {
    constexpr int kWarps = kPackThreads / kWarpSize;
    constexpr int kRounds = 16;
    const int runs = (count + kWarpSize - 1) / kWarpSize;
    const int step = (runs + kRounds * kWarps - 1) / (kRounds * kWarps) | 1;
    float sum = 0;
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
        const int index =
            (round * kWarps + static_cast<int>(threadIdx.x) / kWarpSize) * step * kWarpSize + lane_index();
        const float value = index < count ? values[index] : 0.0F;
        sum = fmaf(value, value, sum);
    }
    auto* of_warps = reinterpret_cast<float*>(ptx::shared_memory());
    sum = sum_over_warp(sum);
    __syncthreads();  // The last call's sums may still be in use.
    if (lane_index() == 0) of_warps[threadIdx.x / kWarpSize] = sum;
    __syncthreads();
    sum = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) sum += of_warps[warp];
    return sum * static_cast<float>(step) * ptx::reciprocal(static_cast<float>(count));
}

/// The exponent of a layer's gain. It follows from the weights alone, so every block finds the same.
KILN_DEVICE int measure_gain(const GainJob& job, const float* params) {
    constexpr float kLeast = -8;  // Weights that the sample missed must not overflow.
    constexpr float kMost = 24;
    const float square = mean_square(params + job.first, job.count) * job.factor;
    if (!(square > 0)) return 0;
    const float octaves = ptx::log2(square) / 2;
    const float excess = octaves - fminf(fmaxf(octaves, -job.leeway), job.leeway);
    return __float2int_rd(fminf(fmaxf(excess, kLeast), kMost) + job.dither);
}

}  // namespace kiln::device
