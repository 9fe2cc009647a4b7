// Reading the caller's input, whose type and strides are known only at run time.
#pragma once

#include "row_order.cuh"
#include "view_elements.cuh"

namespace kiln::device {

/// Such a view takes far less arithmetic.
KILN_DEVICE bool is_usual(const MatrixView& view) {
    return !view.is_short && view.col_stride == 1 && view.row_stride >= 0 && view.row_stride <= 64;
}

/// Some columns of rows that lie `Step` apart. Rows past the end get values that mean nothing.
template <int Step, int Rows, int Columns>
KILN_DEVICE void read_rows(const MatrixView& view, int rows, int first_row, int first_column,
                           float (&values)[Rows][Columns]) {
    const auto last = rows - 1;
    if (is_usual(view)) {
        const float* first = static_cast<const float*>(view.data) + first_column;
#pragma unroll
        for (int i = 0; i < Rows; ++i) {
            const int row = first_row + i * Step < last ? first_row + i * Step : last;
#pragma unroll
            for (int j = 0; j < Columns; ++j)
                values[i][j] = ptx::load_constant(first + row_in(view, row) * static_cast<int>(view.row_stride) + j);
        }
    } else {
#pragma unroll
        for (int i = 0; i < Rows; ++i) {
            const int row = first_row + i * Step < last ? first_row + i * Step : last;
            // Without this, ptxas works out every address first, and runs out of registers.
            const bool is_skipped = i > 0 && first_row + i * Step > last;
#pragma unroll
            for (int j = 0; j < Columns; ++j) values[i][j] = is_skipped ? 0 : read_element(view, row, first_column + j);
        }
    }
}

/// One lane's row, as encodings see it. A lane past the end repeats the last row, so the warp need not diverge.
template <bool Unrolled>
class InputRow {
public:
    using Scalar = float;
    static constexpr bool kUnrolled = Unrolled;

    const Stored* tables;
    float max_level;
    const float* level_weights;
    const InferArgs* launch;

    KILN_DEVICE InputRow(const InferArgs& args, int place, const RowOrder& order = {})
        : tables(static_cast<const Stored*>(args.tables)),
          max_level(args.max_level),
          level_weights(args.level_weights),
          launch(&args),
          view_(&args.input),
          place_(place < args.rows ? place : args.rows - 1),
          row_(order.row_at(place_)) {
        if (args.row_max_level != nullptr) max_level = args.row_max_level[row_in(args.input, row_)];
    }

    [[nodiscard]] KILN_DEVICE float input(int column) const { return read_element(*view_, row_, column); }

    template <int Columns>
    KILN_DEVICE void read_all(float (&values)[Columns]) const {
        if (view_->is_short) {
            read_as<Short>(values);
        } else {
            read_as<float>(values);
        }
    }

    /// In scratch.
    [[nodiscard]] KILN_DEVICE int index() const { return place_; }

private:
    /// Uses the widest loads that the row's length and address allow.
    template <class T, int Columns>
    KILN_DEVICE void read_as(float (&values)[Columns]) const {
        constexpr int kMost = 16 / sizeof(T);
        constexpr int kRun = Columns % kMost == 0 ? kMost : Columns & -Columns;
        const T* row = static_cast<const T*>(view_->data) + row_in(*view_, row_) * view_->row_stride;
        if (view_->row_alignment >= static_cast<int>(kRun * sizeof(T))) {
#pragma unroll
            for (int i = 0; i < Columns; i += kRun) {
                const auto run = ptx::load_constant(reinterpret_cast<const Vector<T, kRun>*>(row + i));
#pragma unroll
                for (int j = 0; j < kRun; ++j) values[i + j] = from_element(*view_, run.at[j]);
            }
        } else {
#pragma unroll
            for (int i = 0; i < Columns; ++i)
                values[i] = from_element(*view_, ptx::load_constant(row + i * view_->col_stride));
        }
    }

    const MatrixView* view_;
    int place_;
    int row_;
};

/// A row that is read into registers when it is made, so that its loads can be started ahead of their use.
///
/// With `IsPosition`, a binned row holds all its inputs.
template <int Columns, bool IsPosition = false>
class LoadedRow : public InputRow<true> {
public:
    KILN_DEVICE LoadedRow(const InferArgs& args, int place, const RowOrder& order = {}) : InputRow(args, place, order) {
        if (IsPosition && order.is_binned()) {
            const BinnedRow binned = order.binned(index());
#pragma unroll
            for (int i = 0; i < Columns; ++i) values_[i] = binned.position[i % 3];
        } else {
            read_all(values_);
        }
    }

    [[nodiscard]] KILN_DEVICE float input(int column) const {
        return values_[column];
    }

private:
    float values_[Columns];
};

}  // namespace kiln::device
