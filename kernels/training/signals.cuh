// Between tiles of outputs and the caller's views of the same shape.
#pragma once

#include "tile.cuh"
#include "view_elements.cuh"

namespace kiln::device {

template <int Outputs>
struct Signals {
    /// Those of a tile that can hold an output.
    static KILN_DEVICE constexpr int live_pairs(int width) {
        return Outputs < width ? (Outputs + 7) / 8 * 2 : width / 4;
    }

    /// Elements that do not exist repeat ones that do. With no branch between them, the loads all wait together.
    template <int Width>
    static KILN_DEVICE Tile<FloatPair, Width> read(const MatrixView& view, i64 rows, i64 first_row, int first_column) {
        return view.is_short ? read_as<Short, Width>(view, rows, first_row, first_column)
                             : read_as<float, Width>(view, rows, first_row, first_column);
    }

    /// The same for a view that may be missing.
    template <int Width>
    static KILN_DEVICE Tile<FloatPair, Width> read_or(float value, const MatrixView& view, i64 rows, i64 first_row,
                                                      int first_column) {
        if (view.data != nullptr) return read<Width>(view, rows, first_row, first_column);
        Tile<FloatPair, Width> tile;
#pragma unroll
        for (FloatPair& pair : tile.pairs) pair = {value, value};
        return tile;
    }

    template <int Width>
    static KILN_DEVICE void write(const Tile<FloatPair, Width>& tile, const MatrixView& view, i64 rows, i64 first_row,
                                  int first_column) {
        if (view.data == nullptr) return;
#pragma unroll
        for (int i = 0; i < live_pairs(Width); ++i) {
            const i64 row = first_row + tile.row_of(i);
            const int column = first_column + tile.column_of(i);
            if (row < rows && column < Outputs) write_element(view, row, column, tile.pairs[i].low);
            if (Outputs > 1 && row < rows && column + 1 < Outputs)
                write_element(view, row, column + 1, tile.pairs[i].high);
        }
    }

private:
    template <class T, int Width>
    static KILN_DEVICE Tile<FloatPair, Width> read_as(const MatrixView& view, i64 rows, i64 first_row,
                                                      int first_column) {
        Tile<FloatPair, Width> tile = {};
#pragma unroll
        for (int i = 0; i < live_pairs(Width); ++i) {
            const i64 row = first_row + tile.row_of(i);
            const T* values = static_cast<const T*>(view.data) + (row < rows ? row : 0) * view.row_stride;
            const int column = first_column + tile.column_of(i);
            tile.pairs[i] = {
                from_element(view, ptx::load_constant(values + (column < Outputs ? column : 0) * view.col_stride)),
                from_element(view,
                             ptx::load_constant(values + (column + 1 < Outputs ? column + 1 : 0) * view.col_stride))};
        }
        return tile;
    }
};

}  // namespace kiln::device
