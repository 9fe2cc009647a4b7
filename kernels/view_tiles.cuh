// Between tiles and the caller's views.
#pragma once

#include "tile.cuh"
#include "view_elements.cuh"

namespace kiln::device {

template <int Columns>
struct ViewTiles {
    /// Those of a tile that can hold a column.
    static KILN_DEVICE constexpr int live_pairs(int width) {
        return Columns < width ? (Columns + 7) / 8 * 2 : width / 4;
    }

    /// Elements that do not exist repeat ones that do. With no branch between them, the loads all wait together.
    template <int Width>
    static KILN_DEVICE Tile<FloatPair, Width> read(const MatrixView& view, int rows, int first_row, int first_column) {
        return view.is_short ? read_as<Short, Width>(view, rows, first_row, first_column)
                             : read_as<float, Width>(view, rows, first_row, first_column);
    }

    /// The same for a view that may be missing.
    template <int Width>
    static KILN_DEVICE Tile<FloatPair, Width> read_or(float value, const MatrixView& view, int rows, int first_row,
                                                      int first_column) {
        if (view.data != nullptr) return read<Width>(view, rows, first_row, first_column);
        Tile<FloatPair, Width> tile;
#pragma unroll
        for (FloatPair& pair : tile.pairs) pair = {value, value};
        return tile;
    }

    template <int Width>
    static KILN_DEVICE void write(const Tile<FloatPair, Width>& tile, const MatrixView& view, int rows, int first_row,
                                  int first_column) {
        if (view.data == nullptr) return;
#pragma unroll
        for (int i = 0; i < live_pairs(Width); ++i) {
            const int row = first_row + tile.row_of(i);
            const int column = first_column + tile.column_of(i);
            if (row < rows && column < Columns) write_element(view, row, column, tile.pairs[i].low);
            if (Columns > 1 && row < rows && column + 1 < Columns)
                write_element(view, row, column + 1, tile.pairs[i].high);
        }
    }

    template <class T, int Width>
    static KILN_DEVICE Tile<FloatPair, Width> read_as(const MatrixView& view, int rows, int first_row,
                                                      int first_column) {
        Tile<FloatPair, Width> tile = {};
        const int column = first_column + tile.column_of(0);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int row = first_row + tile.row_of(half);
            const T* first =
                static_cast<const T*>(view.data) + row_in(view, row < rows ? row : rows - 1) * view.row_stride;
            const T* place = first + column * view.col_stride;
#pragma unroll
            for (int offset = 0; offset < 4 * live_pairs(Width); offset += 8, place += 8 * view.col_stride) {
                const bool all_exist = first_column + offset + 8 <= Columns;
                const T* low = all_exist || column + offset < Columns ? place : first;
                const T* high = all_exist || column + offset + 1 < Columns ? place + view.col_stride : first;
                tile.pairs[offset / 4 + half] = {from_element(view, ptx::load_constant(low)),
                                                 from_element(view, ptx::load_constant(high))};
            }
        }
        return tile;
    }

    /// The same for fp32 rows whose pairs of columns are aligned.
    template <int Width>
    static KILN_DEVICE Tile<FloatPair, Width> read_pairs(const MatrixView& view, int rows, int first_row) {
        Tile<FloatPair, Width> tile = {};
#pragma unroll
        for (int i = 0; i < live_pairs(Width); ++i) {
            const int row = first_row + tile.row_of(i);
            const float* first =
                static_cast<const float*>(view.data) + row_in(view, row < rows ? row : rows - 1) * view.row_stride;
            const int column = i / 2 * 8 + 8 <= Columns || tile.column_of(i) < Columns ? tile.column_of(i) : 0;
            const auto pair = ptx::load_constant(reinterpret_cast<const Vector<float, 2>*>(first + column));
            tile.pairs[i] = {pair.at[0], pair.at[1]};
        }
        return tile;
    }
};

}  // namespace kiln::device
