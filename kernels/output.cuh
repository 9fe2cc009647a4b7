// Writing the caller's output, and nothing beyond its last row and column.
#pragma once

#include "arguments.cuh"
#include "tile.cuh"

namespace kiln::device {

template <int Columns>
class Output {
public:
    KILN_DEVICE Output(const MatrixView& view, i64 rows) : view_(view), rows_(rows) {}
    KILN_DEVICE explicit Output(const InferArgs& args) : Output(args.output, args.rows) {}

    KILN_DEVICE void store(i64 row, int column, float value) const {
        if (row >= rows_ || column >= Columns) return;
        const i64 index = row * view_.row_stride + column * view_.col_stride;
        if (view_.is_half) {
            static_cast<Half*>(view_.data)[index] = ptx::narrow(value);
        } else {
            static_cast<float*>(view_.data)[index] = value;
        }
    }

    template <Activation Kind, class Sum, int Width, int Tiles>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[Tiles], i64 first_row, int first_column) const {
        Tile<FloatPair, Width> values[Tiles];
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
            for (int i = 0; i < Width / 4; ++i) values[tile].pairs[i] = activate_pair<Kind>(sums[tile].pairs[i]);
        }
        // Branching once, outside the loops, leaves each of them with constant offsets.
        if (view_.is_half) {
            store_as<Half>(values, first_row, first_column);
        } else {
            store_as<float>(values, first_row, first_column);
        }
    }

private:
    template <class T, class Values>
    KILN_DEVICE void store_as(const Values& values, i64 first_row, int first_column) const {
        if (Columns % 2 == 0 && view_.row_alignment >= static_cast<int>(2 * sizeof(T))) {
            store_pairs<T, true>(values, first_row, first_column);
        } else {
            store_pairs<T, false>(values, first_row, first_column);
        }
    }

    template <class T, bool Whole, int Width, int Tiles>
    KILN_DEVICE void store_pairs(const Tile<FloatPair, Width> (&values)[Tiles], i64 first_row, int first_column) const {
        using Layout = Tile<FloatPair, Width>;
        const i64 stride = Whole ? 1 : view_.col_stride;
        const int column = first_column + Layout::column_of(0);
        const i64 row = first_row + Layout::row_of(0);
        T* corner = static_cast<T*>(view_.data) + row * view_.row_stride + column * stride;
#pragma unroll
        for (int band = 0; band < 2 * Tiles; ++band) {
            if (row + 8 * band >= rows_) break;
            T* target = corner + 8 * band * view_.row_stride;
#pragma unroll
            for (int offset = 0; offset < Width; offset += 8, target += 8 * stride) {
                const FloatPair pair = values[band / 2].pairs[offset / 4 + band % 2];
                if constexpr (Whole) {
                    if (column + offset < Columns) write(target, pair);
                } else {
                    if (column + offset < Columns) write(target, pair.low);
                    if (column + offset + 1 < Columns) write(target + stride, pair.high);
                }
            }
        }
    }

    template <class Wide>
    static KILN_DEVICE void write(float* target, Wide value) {
        *reinterpret_cast<Wide*>(target) = value;
    }

    template <class Wide>
    static KILN_DEVICE void write(Half* target, Wide value) {
        *reinterpret_cast<decltype(ptx::narrow(value))*>(target) = ptx::narrow(value);
    }

    const MatrixView& view_;
    i64 rows_;
};

}  // namespace kiln::device
