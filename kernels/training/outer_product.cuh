// A layer's weight gradient: the sum over rows of its output gradient times its input, always in fp32.
#pragma once

#include "mma/mma_sync.cuh"
#include "tape.cuh"
#include "training/units.cuh"

namespace kiln::device {

/// A matrix of the flat vector, and where its input and its output gradient lie on the tape.
struct TapedMatrix {
    int layer;
    int outputs;
    int inputs;
    i64 first_param;
    i64 first_bias;
    int input_slot;
    int gradient_slot;
    int stride;  ///< Between its rows: more than `inputs` for a piece of a layer.
};

/// Those of rows 2t and 2t + 1 of a tile for lane 4g + t, and of the two that lie 8 further on. In fp32 all are equal.
struct RowShares {
    StoredPair halves[2];
};

/// One warp's subtile of the gradient, `Down` by `Across` blocks of 16 x 16, summed over tiles in shared memory.
///
/// Unless `BiasStride` is 0, one more pair holds this lane's share of two biases, from every `BiasStride`-th tile.
template <int Down, int Across, int BiasStride>
class WarpSubtile {
public:
    static constexpr int kWarps = 1;
    static constexpr int kOutputs = 16 * Down;
    static constexpr int kInputs = 16 * Across;
    static constexpr bool kIsAsync = false;

    /// Adds `Count` records. The pointers are to the first one's slots. Only `outputs` by `inputs` sums need exist.
    template <int Count>
    KILN_DEVICE void add(const StoredPair* gradient, const StoredPair* input, int record_pairs, int outputs,
                         int inputs) {
        if (outputs <= 0 || inputs <= 0) return;
#pragma unroll(KILN_16_BITS ? (Count < 4 ? Count : 4) : 1)
        for (int tile = 0; tile < Count; ++tile)
            add_tile<false>(gradient + tile * record_pairs, input + tile * record_pairs, outputs, inputs, tile, {});
    }

    /// If `Scaled`, each row is first multiplied by its share.
    template <bool Scaled>
    KILN_DEVICE void add_tile(const StoredPair* gradient, const StoredPair* input, int outputs, int inputs, int tile,
                              const RowShares& shares) {
        Left left;
        left.template load<Scaled>(gradient, shares, outputs);
        if constexpr (BiasStride != 0) {
            if (tile % BiasStride == 0) add_biases(left);
        }
        multiply(left, input, inputs);
    }

    KILN_DEVICE void scale(float factor) {
#pragma unroll
        for (Sums& block : sums_) block = scaled(block, factor);
    }

    /// Calls `sink.put(output, input, pair)` for neighbours along the inputs, and `sink.put_bias(output, sum)`.
    template <class Sink>
    KILN_DEVICE void hand_over(Sink& sink, int first_output, int first_input) const {
#pragma unroll
        for (int block = 0; block < Down; ++block) {
            const int top = first_output + 16 * block;
#pragma unroll
            for (int i = 0; i < 4 * Across; ++i)
                sink.put(top + Sums::row_of(i), first_input + Sums::column_of(i), sums_[block].pairs[i]);
            if constexpr (BiasStride != 0) {
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    const FloatPair shares = sums_[block].pairs[4 * Across];
                    float sum = half == 0 ? shares.low : shares.high;
                    sum += from_lane(sum, lane_index() ^ 1);
                    sum += from_lane(sum, lane_index() ^ 2);
                    if (first_input == 0 && lane_index() % 4 == 0) sink.put_bias(top + Sums::row_of(half), sum);
                }
            }
        }
    }

private:
    using Sums = Tile<FloatPair, 16 * Across + (BiasStride != 0 ? 4 : 0)>;

    /// A block that does not exist repeats the first.
    static KILN_DEVICE int first_column(int block, int columns) {
        return block == 0 || 16 * block < columns ? 16 * block : 0;
    }

#if KILN_16_BITS
    static constexpr u32 kColumnBytes = kTileRows * sizeof(Stored);

    /// A tile of the gradient, transposed.
    struct Left {
        Operand<kStepDepth> blocks[Down];

        template <bool Scaled>
        KILN_DEVICE void load(const HalfPair* gradient, const RowShares& shares, int outputs) {
            const u32 rows = ptx::base_address(gradient + 4 * lane_index());
#pragma unroll
            for (int block = 0; block < Down; ++block) {
                HalfPair loaded[4];
                ptx::ldmatrix_transposed(loaded, rows + first_column(block, outputs) * kColumnBytes);
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const HalfPair pair = loaded[i % 2 * 2 + i / 2];
                    blocks[block].pairs[i] = Scaled ? times(pair, shares.halves[i / 2]) : pair;
                }
            }
        }
    };

    /// A mean of two values cannot overflow 16 bits, and spares half of the widening.
    KILN_DEVICE void add_biases(const Left& left) {
        const HalfPair half = to_stored<Half>(FloatPair{0.5F, 0.5F});
#pragma unroll
        for (int block = 0; block < Down; ++block) {
            const HalfPair* pairs = left.blocks[block].pairs;
            const FloatPair upper = widen(ptx::multiply_add(pairs[0], half, times(pairs[2], half)));
            const FloatPair lower = widen(ptx::multiply_add(pairs[1], half, times(pairs[3], half)));
            FloatPair& sum = sums_[block].pairs[4 * Across];
            sum = {fmaf(upper.low + upper.high, 2, sum.low), fmaf(lower.low + lower.high, 2, sum.high)};
        }
    }

    KILN_DEVICE void multiply(const Left& left, const HalfPair* input, int inputs) {
        const u32 rows = ptx::base_address(input + 4 * lane_index());
#pragma unroll
        for (int column = 0; column < Across; ++column) {
            HalfPair right[4];
            ptx::ldmatrix_transposed(right, rows + first_column(column, inputs) * kColumnBytes);
#pragma unroll
            for (int block = 0; block < Down; ++block) {
                MmaSync<FloatPair>::add_step(sums_[block].pairs + 4 * column, left.blocks[block].pairs, right);
                MmaSync<FloatPair>::add_step(sums_[block].pairs + 4 * column + 2, left.blocks[block].pairs, right + 2);
            }
        }
    }
#else
    /// A tile of the gradient.
    struct Left {
        const float* values;
        float scale;
        int columns;

        template <bool Scaled>
        KILN_DEVICE void load(const FloatPair* gradient, const RowShares& shares, int outputs) {
            *this = {reinterpret_cast<const float*>(gradient), Scaled ? shares.halves[0].low : 1, outputs};
        }

        [[nodiscard]] KILN_DEVICE float at(int row, int block, int pair) const {
            return values[Tape::element_at(row, first_column(block, columns) + Sums::row_of(pair))] * scale;
        }
    };

    KILN_DEVICE void add_biases(const Left& left) {
#pragma unroll 2
        for (int row = lane_index() % 4; row < kTileRows; row += 4) {
#pragma unroll
            for (int block = 0; block < Down; ++block) {
                FloatPair& sum = sums_[block].pairs[4 * Across];
                sum = plus(sum, FloatPair{left.at(row, block, 0), left.at(row, block, 1)});
            }
        }
    }

    KILN_DEVICE void multiply(const Left& left, const FloatPair* input, int inputs) {
#pragma unroll 2
        for (int row = 0; row < kTileRows; ++row) {
#pragma unroll
            for (int block = 0; block < Down; ++block) {
#pragma unroll
                for (int i = 0; i < 4 * Across; ++i) {
                    const float value = left.at(row, block, i);
                    const int column = first_column(i / 4, inputs) + Sums::column_of(i % 4);
                    const FloatPair right = input[Tape::element_at(row, column) / 2];
                    FloatPair& sum = sums_[block].pairs[i];
                    sum = {fmaf(value, right.low, sum.low), fmaf(value, right.high, sum.high)};
                }
            }
        }
    }
#endif

    Sums sums_[Down] = {};
};

}  // namespace kiln::device
