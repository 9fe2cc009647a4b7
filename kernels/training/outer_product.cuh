// A layer's weight gradient: the sum over rows of its output gradient times its input, always in fp32.
#pragma once

#include "products/mma_sync.cuh"
#include "products/wgmma.cuh"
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
/// Unless `BiasStride` is 0, one more pair holds this lane's share of two biases, from every `BiasStride`-th tile.
/// `ByWarpgroup` means that four warps add together, each with other outputs but all with the same inputs.
template <int Down, int Across, int BiasStride, bool ByWarpgroup>
class GradientPatch {
public:
    using Sums = Tile<FloatPair, 16 * Across + (BiasStride != 0 ? 4 : 0)>;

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
        constexpr int kBatch = !ByWarpgroup || Down > 2 ? 1 : Count < 4 / Down ? Count : 4 / Down;
#pragma unroll(KILN_16_BITS ? (Count / kBatch < 4 ? Count / kBatch : 4) : 1)
        for (int first = 0; first < Count; first += kBatch) {
            Left left[kBatch];
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
                const int record = (first + i) * record_pairs;
                left[i].load(gradient + record, unit_in(units + record) * inverse, down);
            }
            if constexpr (BiasStride != 0) add_biases(left, first_tile + first);
            add_tiles(left, input + first * record_pairs, record_pairs, across);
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
            if constexpr (BiasStride != 0) {
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    const FloatPair shares = sums[block].pairs[4 * Across];
                    float sum = (half == 0 ? shares.low : shares.high) * args.weight;
                    sum += from_lane(sum, lane_index() ^ 1);
                    sum += from_lane(sum, lane_index() ^ 2);
                    const int output = first_output + 16 * block + Sums::row_of(half);
                    if (output >= matrix.outputs || first_input != 0 || lane_index() % 4 != 0) continue;
                    tame = tame && is_tame(sum);
                    atomicAdd(gradients + matrix.first_bias + output, sum);
                }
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
    /// A tile of the gradient, transposed and in this patch's unit.
    struct Left {
        Operand<kStepDepth> blocks[Down];

        KILN_DEVICE void load(const HalfPair* gradient, float factor, int down) {
            const HalfPair factors = narrow(FloatPair{factor, factor});
            const u32 rows = ptx::base_address(gradient + 4 * lane_index());
#pragma unroll
            for (int block = 0; block < Down; ++block) {
                // A block that does not exist repeats the first. Its sums are never flushed.
                HalfPair loaded[4];
                ptx::ldmatrix_transposed(loaded, rows + (block < down ? block : 0) * kBlockBytes);
#pragma unroll
                for (int i = 0; i < 4; ++i) blocks[block].pairs[i] = times(loaded[i % 2 * 2 + i / 2], factors);
            }
        }
    };

    /// A mean of a few values cannot overflow 16 bits, and spares most of the widening.
    template <int Batch>
    KILN_DEVICE void add_biases(const Left (&left)[Batch], int first_tile) {
        constexpr float kTerms = 2 * Batch;
        const HalfPair share = narrow(FloatPair{1 / kTerms, 1 / kTerms});
#pragma unroll
        for (int block = 0; block < Down; ++block) {
            HalfPair means[2] = {};
#pragma unroll
            for (int i = 0; i < 4 * Batch; ++i) {
                if ((first_tile + i / 4) % BiasStride != 0) continue;
                means[i % 2] = ptx::multiply_add(left[i / 4].blocks[block].pairs[i % 4], share, means[i % 2]);
            }
            FloatPair& sum = sums[block].pairs[4 * Across];
            sum = {fmaf(widen(means[0]).low + widen(means[0]).high, kTerms, sum.low),
                   fmaf(widen(means[1]).low + widen(means[1]).high, kTerms, sum.high)};
        }
    }

    template <int Batch>
    KILN_DEVICE void add_tiles(Left (&left)[Batch], const HalfPair* input, int record_pairs, int across) {
        if constexpr (ByWarpgroup) {
            using Product = Wgmma<FloatPair>;
#pragma unroll
            for (Left& tile : left) Product::pin(tile.blocks);
            Product::pin(sums);
            ptx::wgmma_fence();
#pragma unroll
            for (int i = 0; i < Batch * Down; ++i) {
                Product::add_step<16 * Across, true, true>(sums[i % Down].pairs, left[i / Down].blocks[i % Down].pairs,
                                                           Product::descriptor_of(input + i / Down * record_pairs));
            }
            ptx::wgmma_commit();
            Product::finish(sums);
        } else {
            const u32 rows = ptx::base_address(input + 4 * lane_index());
#pragma unroll
            for (int column = 0; column < Across; ++column) {
                HalfPair right[4];
                ptx::ldmatrix_transposed(right, rows + (column < across ? column : 0) * kBlockBytes);
#pragma unroll
                for (int block = 0; block < Down; ++block) {
                    MmaSync<FloatPair>::add_step(sums[block].pairs + 4 * column, left[0].blocks[block].pairs, right);
                    MmaSync<FloatPair>::add_step(sums[block].pairs + 4 * column + 2, left[0].blocks[block].pairs,
                                                 right + 2);
                }
            }
        }
    }
#else
    /// A tile of the gradient, in this patch's unit.
    struct Left {
        const float* values;
        float scale;
        int blocks;

        KILN_DEVICE void load(const FloatPair* gradient, float factor, int down) {
            *this = {reinterpret_cast<const float*>(gradient), factor, down};
        }

        [[nodiscard]] KILN_DEVICE float at(int row, int block, int pair) const {
            return values[Tape::element_at(row, (block < blocks ? 16 * block : 0) + Sums::row_of(pair))] * scale;
        }
    };

    KILN_DEVICE void add_biases(const Left (&left)[1], int tile) {
        if (tile % (BiasStride > 1 ? BiasStride : 1) != 0) return;
#pragma unroll 2
        for (int row = lane_index() % 4; row < kTileRows; row += 4) {
#pragma unroll
            for (int block = 0; block < Down; ++block) {
                FloatPair& sum = sums[block].pairs[4 * Across];
                sum = plus(sum, FloatPair{left[0].at(row, block, 0), left[0].at(row, block, 1)});
            }
        }
    }

    KILN_DEVICE void add_tiles(const Left (&left)[1], const FloatPair* input, int /*record_pairs*/, int across) {
#pragma unroll 2
        for (int row = 0; row < kTileRows; ++row) {
#pragma unroll
            for (int block = 0; block < Down; ++block) {
#pragma unroll
                for (int i = 0; i < 4 * Across; ++i) {
                    const float value = left[0].at(row, block, i);
                    const FloatPair right = input[Tape::element_at(row, Sums::column_of(i / 4 < across ? i : 0)) / 2];
                    FloatPair& sum = sums[block].pairs[i];
                    sum = {fmaf(value, right.low, sum.low), fmaf(value, right.high, sum.high)};
                }
            }
        }
    }
#endif

    float unit_ = kLeastUnit;
};

}  // namespace kiln::device
