// Writing the caller's output, and nothing beyond its last row and column.
#pragma once

#include "row_order.cuh"
#include "tile.cuh"
#include "view_elements.cuh"

namespace kiln::device {

template <int Columns>
class Output {
public:
    KILN_DEVICE Output(const MatrixView& view, int rows, const RowOrder& order = {})
        : view_(view), rows_(rows), order_(order) {}
    KILN_DEVICE explicit Output(const InferArgs& args) : Output(args.output, args.rows) {}

    KILN_DEVICE void store(int row, int column, float value) const {
        if (row < rows_ && column < Columns) write_element(view_, order_.row_at(row), column, value);
    }

    /// The view, if a warp's rows from this one on all lie in it, in order and with no gaps.
    [[nodiscard]] KILN_DEVICE const MatrixView* dense_rows(int first_row) const {
        const bool is_in_order = !kByInstance && !order_.is_binned();
        const bool is_dense = view_.col_stride == 1 && view_.row_stride == Columns;
        return is_in_order && is_dense && first_row + kWarpSize <= rows_ ? &view_ : nullptr;
    }

    template <class Kind, class Sum, int Width, int Tiles>
    KILN_DEVICE void store(const Tile<Sum, Width> (&sums)[Tiles], int first_row, int first_column) const {
        Tile<FloatPair, Width> values[Tiles];
        activate_tiles<Kind, Stored>(sums, values);
        // Branching once, outside the loops, leaves each of them with constant offsets.
        if (view_.is_short) {
            store_as<Short>(values, first_row, first_column);
        } else {
            store_as<float>(values, first_row, first_column);
        }
    }

private:
    template <class T, class Values>
    KILN_DEVICE void store_as(const Values& values, int first_row, int first_column) const {
        if (Columns % 2 == 0 && view_.row_alignment >= static_cast<int>(2 * sizeof(T))) {
            store_pairs<T, true>(values, first_row, first_column);
        } else {
            store_pairs<T, false>(values, first_row, first_column);
        }
    }

    template <class T, bool Whole, int Width, int Tiles>
    KILN_DEVICE void store_pairs(const Tile<FloatPair, Width> (&values)[Tiles], int first_row, int first_column) const {
        using Layout = Tile<FloatPair, Width>;
        const i64 stride = Whole ? 1 : view_.col_stride;
        const int column = first_column + Layout::column_of(0);
        const int row = first_row + Layout::row_of(0);
        T* corner = static_cast<T*>(view_.data) + row * view_.row_stride + column * stride;
#pragma unroll
        for (int band = 0; band < 2 * Tiles; ++band) {
            if (row + 8 * band >= rows_) break;
            const int rows_on =
                order_.is_binned() ? order_.row_at(row + 8 * band) - row : row_in(view_, row + 8 * band) - row;
            T* target = corner + rows_on * view_.row_stride;
#pragma unroll
            for (int offset = 0; offset < Width; offset += 8, target += 8 * stride) {
                const FloatPair pair = values[band / 2].pairs[offset / 4 + band % 2];
                const Vector<T, 2> both = {{to_element<T>(view_, pair.low), to_element<T>(view_, pair.high)}};
                if constexpr (Whole) {
                    if (column + offset < Columns) *reinterpret_cast<Vector<T, 2>*>(target) = both;
                } else {
                    if (column + offset < Columns) target[0] = both.at[0];
                    if (column + offset + 1 < Columns) target[stride] = both.at[1];
                }
            }
        }
    }

    const MatrixView& view_;
    int rows_;
    RowOrder order_;
};

}  // namespace kiln::device
