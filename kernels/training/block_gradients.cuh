// Weight gradients that stay in a block's registers until its last row is done.
#pragma once

#include "training/gains.cuh"
#include "training/outer_product.cuh"
#include "training/record.cuh"

namespace kiln::device {

/// For a layer whose weight gradient a later launch sums, or that is frozen.
struct NoGradient {
    static constexpr bool kIsAsync = false;

    template <TapedMatrix Matrix, class Pass>
    KILN_DEVICE void add(const Pass& /*pass*/) {}

    template <TapedMatrix Matrix, class Pass, class Target>
    KILN_DEVICE void flush(const Pass& /*pass*/, Target& /*target*/) {}
};

/// Where a block's sums go: its layers' numbers, and their offsets in the flat vector, count from the shifts.
struct GradientTarget {
    NetworkSums sums;
    WarpGains gains;
    i64 weight_shift = 0;
    i64 bias_shift = 0;
    int layer_shift = 0;
};

/// A copy of a layer's gradient for each split, in shared memory.
template <int Outputs, int Inputs, bool OnesAreInputs>
class GradientPool {
public:
    static constexpr int kBiasColumn = padded(Inputs);
    static constexpr int kStride = pool_stride(Inputs);
    static constexpr int kRows = padded(Outputs);
    static constexpr int kFloats = pool_floats(Outputs, Inputs);

    KILN_DEVICE explicit GradientPool(int copy)
        : sums_(reinterpret_cast<float*>(ptx::shared_memory()) + copy * kFloats) {}

    KILN_DEVICE void put(int output, int input, FloatPair pair) const {
        if (output < kRows && input < (OnesAreInputs ? kStride : kBiasColumn))
            *reinterpret_cast<FloatPair*>(sums_ + output * kStride + input) = pair;
    }

    KILN_DEVICE void put_one(int output, int input, float sum) const {
        if (output < kRows && input < kStride) sums_[output * kStride + input] = sum;
    }

    KILN_DEVICE void put_bias(int output, float sum) const { put_one(output, kBiasColumn, sum); }

    /// The block adds up some columns of the copies, and adds them to a matrix of the flat gradient, `Run` at a time.
    template <int Threads, int Copies, int FirstColumn, int Columns, int Stride, int Run>
    KILN_DEVICE void drain(NetworkSums& network, i64 first_param) const {
        constexpr u32 kRuns = Outputs * Columns / Run;
#pragma unroll 1
        for (u32 i = threadIdx.x; i < kRuns; i += Threads) {
            // Blocks start at different places, as additions to one address take turns.
            const u32 place = (i + blockIdx.x * kWarpSize) % kRuns * Run;
            const float* parts = sums_ + place / Columns * kStride + FirstColumn + place % Columns;
            float total[Run] = {};
#pragma unroll(Copies <= 4 ? Copies : 1)
            for (int copy = 0; copy < Copies; ++copy) {
                const auto part = *reinterpret_cast<const Vector<float, Run>*>(parts + copy * kFloats);
#pragma unroll
                for (int j = 0; j < Run; ++j) total[j] += part.at[j];
            }
            network.add(first_param + (Stride == Columns ? place : place / Columns * Stride + place % Columns), total);
        }
    }

private:
    float* sums_;
};

/// A split of `SubtilesDown` by `SubtilesAcross` subtiles covers the matrix, and sums over the rows of its own warps.
template <class Subtile, int SubtilesDown, int SubtilesAcross, bool Biased>
class BlockGradient {
public:
    static constexpr bool kIsAsync = Subtile::kIsAsync;

    template <TapedMatrix Matrix, class Pass>
    KILN_DEVICE void add(const Pass& pass) {
        using Records = decltype(Pass::tape);
        if constexpr (kIsAsync) Pass::Mma::publish_weights();  // The tape is read as weights are.
        pass.tape.sync_team();
        // ptxas would wait for MMAs that only some paths start.
        if (!kIsAsync && pass.args.gradients == nullptr) return;
        if (pass.tape.shrink != 1) subtile_.scale(pass.tape.shrink);
        const int output = first_output(pass.tape.warp);
        const int input = first_input(pass.tape.warp);
        const StoredPair* first = Records::records_of(pass.tape.warp / kSplitWarps * kSplitWarps);
        subtile_.template add<kSplitWarps * Records::kTiles>(
            first + (Matrix.gradient_slot + output / kColumnsPerSlot) * kWarpSize,
            first + (Matrix.input_slot + input / kColumnsPerSlot) * kWarpSize, Records::kRecordPairs,
            Matrix.outputs - output, Matrix.inputs - input);
    }

    /// Splits pool their sums first, because every block adds to the same few addresses.
    template <TapedMatrix Matrix, class Pass>
    KILN_DEVICE void flush(const Pass& pass, GradientTarget& target) {
        using Pool = GradientPool<Matrix.outputs, Matrix.inputs, kIsAsync>;
        constexpr int kThreads = decltype(Pass::tape)::kThreads;
        constexpr int kSplits = kThreads / kWarpSize / kSplitWarps;
        constexpr int kRun = (Matrix.inputs | Matrix.stride | Matrix.first_param) % 4 == 0 ? ptx::kWidestAddition : 1;
        const int warp = pass.tape.warp;
        __syncthreads();
        subtile_.scale(pass.tape.unit.value * target.gains.from(Matrix.layer + target.layer_shift + 1));
        Pool mine(warp / kSplitWarps);
        subtile_.hand_over(mine, first_output(warp), first_input(warp));
        __syncthreads();
        Pool(0).template drain<kThreads, kSplits, 0, Matrix.inputs, Matrix.stride, kRun>(
            target.sums, Matrix.first_param + target.weight_shift);
        if constexpr (Biased)
            Pool(0).template drain<kThreads, kSplits, Pool::kBiasColumn, 1, 1, 1>(
                target.sums, Matrix.first_bias + target.bias_shift);
    }

private:
    static constexpr int kSplitWarps = Subtile::kWarps * SubtilesDown * SubtilesAcross;

    static KILN_DEVICE int first_output(u32 warp) { return warp / Subtile::kWarps % SubtilesDown * Subtile::kOutputs; }
    static KILN_DEVICE int first_input(u32 warp) {
        return warp / Subtile::kWarps / SubtilesDown % SubtilesAcross * Subtile::kInputs;
    }

    Subtile subtile_;
};

template <class Mma>
KILN_DEVICE void finish_weight_gradients() {
    if constexpr (requires { Mma::finish_all(); }) Mma::finish_all();
}

}  // namespace kiln::device
