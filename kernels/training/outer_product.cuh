// A layer's weight gradient: the sum over rows of its output gradient times its input, always in fp32.
#pragma once

#include "products/mma_sync.cuh"
#include "ptx/atomic.cuh"
#include "tape.cuh"
#include "training/record.cuh"
#include "training/units.cuh"

namespace kiln::device {

/// A matrix of the flat vector, and where its input and its output gradient lie on the tape.
struct TapedMatrix {
    int outputs;
    int inputs;
    i64 first_param;
    i64 first_bias;
    int input_slot;
    int gradient_slot;
};

/// One warp's patch of the gradient, `Down` by `Across` blocks of 16 x 16, summed over tiles in shared memory.
///
/// Unless `BiasStride` is 0, eight more columns sum the gradient of every `BiasStride`-th tile, for the biases.
template <int Down, int Across, int BiasStride>
class GradientPatch {
public:
    using Sums = Tile<FloatPair, 16 * Across + (BiasStride != 0 ? 8 : 0)>;

    Sums sums[Down] = {};

    /// Adds `Count` records. The pointers are to the first record's slots. Only `down` by `across` blocks exist.
    template <int Count>
    KILN_DEVICE void add(StoredPair* units, const StoredPair* gradient, const StoredPair* input, int record_pairs,
                         int down, int across, int first_tile = 0) {
        float largest = unit_;
#pragma unroll
        for (int i = 0; i < Count; ++i) largest = fmaxf(largest, unit_in(units + i * record_pairs));
        if (largest != unit_) change_unit(largest);
        const float inverse = inverse_of_unit(unit_);
#pragma unroll(KILN_16_BITS ? (Count < 4 ? Count : 4) : 1)
        for (int i = 0; i < Count; ++i) {
            const int record = i * record_pairs;
            add_tile(gradient + record, input + record, unit_in(units + record) * inverse, down, across,
                     BiasStride == 1 || (BiasStride == 2 && (first_tile + i) % 2 == 0));
        }
    }

    /// Afterwards the sums are true values, to which other warps' may be added.
    KILN_DEVICE void leave_units() {
        change_unit(1);
    }

    /// Adds true values to the flat gradient. Blocks that add to the same elements must differ in `copy`.
    KILN_DEVICE void flush(const TrainArgs& args, const TapedMatrix& matrix, int first_output, int first_input,
                           u32 copy) const {
        const Ledger& ledger = args.ledger;
        float* gradients = ledger.network != nullptr ? ledger.network + copy * ledger.network_stride : args.gradients;
        const bool pairs_align = matrix.inputs % 2 == 0 && matrix.first_param % 2 == 0;
        bool tame = true;
#pragma unroll
        for (int block = 0; block < Down; ++block) {
#pragma unroll
            for (int i = 0; i < 4 * Across; ++i) {
                const int output = first_output + 16 * block + sums[block].row_of(i);
                const int input = first_input + sums[block].column_of(i);
                if (output >= matrix.outputs || input >= matrix.inputs) continue;
                const FloatPair pair = times(sums[block].pairs[i], FloatPair{args.weight, args.weight});
                float* target = gradients + matrix.first_param + (output * matrix.inputs + input);
                tame = tame && is_tame(pair.low) && is_tame(pair.high);
                if (pairs_align) {
                    const float both[2] = {pair.low, pair.high};
                    ptx::add_to_global<2>(target, both);
                } else {
                    atomicAdd(target, pair.low);
                    if (input + 1 < matrix.inputs) atomicAdd(target + 1, pair.high);
                }
            }
#pragma unroll
            for (int i = 4 * Across; i < Sums::kPairs; ++i) {
                const int output = first_output + 16 * block + sums[block].row_of(i);
                if (output >= matrix.outputs || first_input != 0 || lane_index() % 4 != 0) continue;
                const float sum = sums[block].pairs[i].low * args.weight;
                tame = tame && is_tame(sum);
                atomicAdd(gradients + matrix.first_bias + output, sum);
            }
        }
        if (!tame) note_non_finite(args);
    }

private:
    static constexpr u32 kBlockBytes = 16 * kTileRows * sizeof(Stored);

    /// The sums are multiples of the largest unit met so far.
    KILN_DEVICE void change_unit(float unit) {
#pragma unroll
        for (int block = 0; block < Down; ++block) sums[block] = scaled(sums[block], unit_ * inverse_of_unit(unit));
        unit_ = unit;
    }

#if KILN_16_BITS
    KILN_DEVICE void add_tile(const HalfPair* gradient, const HalfPair* input, float factor, int down, int across,
                              bool for_biases) {
        const HalfPair factors = ptx::narrow(FloatPair{factor, factor});
        const u32 gradient_rows = ptx::base_address(gradient + 4 * lane_index());
        const u32 input_rows = ptx::base_address(input + 4 * lane_index());
        HalfPair left[Down][4];
#pragma unroll
        for (int block = 0; block < Down; ++block) {
            // A block that does not exist repeats the first. Its sums are never flushed.
            HalfPair loaded[4];
            ptx::ldmatrix_transposed(loaded, gradient_rows + (block < down ? block : 0) * kBlockBytes);
#pragma unroll
            for (int i = 0; i < 4; ++i) left[block][i] = times(loaded[i % 2 * 2 + i / 2], factors);
        }
#pragma unroll
        for (int column = 0; column < Across; ++column) {
            HalfPair right[4];
            ptx::ldmatrix_transposed(right, input_rows + (column < across ? column : 0) * kBlockBytes);
#pragma unroll
            for (int block = 0; block < Down; ++block) {
                MmaSync<FloatPair>::add_step(sums[block].pairs + 4 * column, left[block], right);
                MmaSync<FloatPair>::add_step(sums[block].pairs + 4 * column + 2, left[block], right + 2);
            }
        }
        if constexpr (BiasStride != 0) {
            const HalfPair ones[2] = {{kOnes.bits}, {kOnes.bits}};
#pragma unroll
            for (int block = 0; block < Down; ++block) {
                if (for_biases) MmaSync<FloatPair>::add_step(sums[block].pairs + 4 * Across, left[block], ones);
            }
        }
    }
#else
    KILN_DEVICE void add_tile(const FloatPair* gradient, const FloatPair* input, float factor, int down, int across,
                              bool for_biases) {
#pragma unroll 2
        for (int row = 0; row < kTileRows; ++row) {
#pragma unroll
            for (int block = 0; block < Down; ++block) {
#pragma unroll
                for (int i = 0; i < Sums::kPairs; ++i) {
                    const int output = (block < down ? 16 * block : 0) + sums[block].row_of(i);
                    const int column = sums[block].column_of(i / 4 < across ? i : 0);
                    const float left = reinterpret_cast<const float*>(gradient)[Tape::element_at(row, output)] * factor;
                    const FloatPair right = i < 4 * Across ? input[Tape::element_at(row, column) / 2]
                                                           : FloatPair{for_biases ? 1.0F : 0.0F, 0};
                    FloatPair& sum = sums[block].pairs[i];
                    sum = {fmaf(left, right.low, sum.low), fmaf(left, right.high, sum.high)};
                }
            }
        }
    }
#endif

    float unit_ = kLeastUnit;
};

}  // namespace kiln::device
