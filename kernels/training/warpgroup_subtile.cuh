// The subtile of outer_product.cuh on sm_90a, where the tensor cores read both sides themselves while the warps go on.
#pragma once

#include "mma/wgmma.cuh"
#include "training/units.cuh"

namespace kiln::device {

/// `Down` blocks of 64 outputs by `Columns` inputs, or if `Swapped`, of 64 inputs by `Columns` outputs.
///
/// Ones follow the inputs on the tape, which makes the biases one more column. Whatever lies beyond a matrix is
/// multiplied too, and reaches only sums that are dropped.
template <int Down, int Columns, bool Swapped>
class WarpgroupSubtile {
public:
    static constexpr int kWarps = 4;
    static constexpr int kOutputs = Swapped ? Columns : 64 * Down;
    static constexpr int kInputs = Swapped ? 64 * Down : Columns;
    static constexpr bool kIsAsync = true;

    /// The next `finish` of any MMA completes it.
    template <int Count>
    KILN_DEVICE void add(const HalfPair* gradient, const HalfPair* input, int record_pairs, int /*outputs*/,
                         int /*inputs*/) {
        const u64 left = descriptor_of(Swapped ? input : gradient);
        const u64 right = descriptor_of(Swapped ? gradient : input);
        Mma::pin(sums_);
        ptx::wgmma_fence();
#pragma unroll
        for (int i = 0; i < Count * Down; ++i) {
            const int record = i / Down * record_pairs / 4;
            add_step<Columns>(sums_[i % Down].pairs, moved(left, record + i % Down * 64 * kUnitsPerColumn),
                              moved(right, record));
        }
        ptx::wgmma_commit();
    }

    KILN_DEVICE void scale(float factor) {
        Mma::pin(sums_);
#pragma unroll
        for (Sums& block : sums_) block = scaled(block, factor);
    }

    template <class Sink>
    KILN_DEVICE void hand_over(Sink& sink, int first_output, int first_input) const {
        const int first_row = static_cast<int>(threadIdx.x) / kWarpSize % kWarps * kTileRows;
#pragma unroll
        for (int i = 0; i < Down * Sums::kPairs; ++i) {
            const int row = first_row + i / Sums::kPairs * 64 + Sums::row_of(i % Sums::kPairs);
            const int column = Sums::column_of(i % Sums::kPairs);
            const FloatPair pair = sums_[i / Sums::kPairs].pairs[i % Sums::kPairs];
            if constexpr (Swapped) {
                sink.put_one(first_output + column, first_input + row, pair.low);
                sink.put_one(first_output + column + 1, first_input + row, pair.high);
            } else {
                sink.put(first_output + row, first_input + column, pair);
            }
        }
    }

private:
    using Mma = Wgmma<FloatPair>;
    using Sums = Tile<FloatPair, Columns>;

    static constexpr int kUnitsPerColumn = kTileRows * sizeof(Half) / 16;

    /// Pinned, or the compiler would work out every step's descriptor ahead of the loop, and keep them all in
    /// registers.
    static KILN_DEVICE u64 descriptor_of(const HalfPair* first) {
        const u64 descriptor = Mma::descriptor_of(first);
        auto low = static_cast<u32>(descriptor);
        ptx::pin(low);
        return descriptor >> 32 << 32 | low;
    }

    /// An address never carries, so the upper word stays a constant.
    static KILN_DEVICE u64 moved(u64 descriptor, int units) {
        return descriptor >> 32 << 32 | (static_cast<u32>(descriptor) + units);
    }

    template <int Rest, int Shape = 128>
    static KILN_DEVICE void add_step(FloatPair* sums, u64 left, u64 right) {
        if constexpr (Rest == Shape || Rest == Shape + 8) {
            ptx::wgmma_shared<Rest>(sums, left, right);
        } else if constexpr (Rest > Shape) {
            ptx::wgmma_shared<Shape>(sums, left, right);
            add_step<Rest - Shape, Shape>(sums + Shape / 4, left, moved(right, Shape * kUnitsPerColumn));
        } else {
            add_step<Rest, Shape / 2>(sums, left, right);
        }
    }

    Sums sums_[Down] = {};
};

}  // namespace kiln::device
