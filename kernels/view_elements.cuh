// The elements of the caller's views, whose format is known only at run time.
#pragma once

#include "arguments.cuh"
#include "ptx/memory.cuh"
#include "scalar.cuh"

namespace kiln::device {

/// fp16 or bf16, as the view says.
using Short = unsigned short;

KILN_DEVICE float from_element(const MatrixView& /*view*/, float element) {
    return element;
}
KILN_DEVICE float from_element(const MatrixView& view, Short element) {
    return view.is_bfloat ? ptx::widen_bits<true>(element) : ptx::widen_bits<false>(element);
}

template <class T>
KILN_DEVICE T to_element(const MatrixView& view, float value) {
    if constexpr (kSame<T, float>) {
        return value;
    } else {
        return view.is_bfloat ? ptx::narrow_bits<true>(value) : ptx::narrow_bits<false>(value);
    }
}

/// Where a launch's row lies in a view.
KILN_DEVICE int row_in(const MatrixView& view, int row) {
    return kByInstance && view.order != nullptr ? ptx::load_guarded(view.order + row) : row;
}

KILN_DEVICE const void* element_address(const MatrixView& view, int row, int column) {
    return static_cast<const char*>(view.data) +
           (row_in(view, row) * view.row_stride + column * view.col_stride) * (view.is_short ? 2 : 4);
}

KILN_DEVICE float read_element(const MatrixView& view, int row, int column) {
    const i64 index = row_in(view, row) * view.row_stride + column * view.col_stride;
    return view.is_short ? from_element(view, ptx::load_constant(static_cast<const Short*>(view.data) + index))
                         : ptx::load_constant(static_cast<const float*>(view.data) + index);
}

KILN_DEVICE void write_element(const MatrixView& view, int row, int column, float value) {
    const i64 index = row_in(view, row) * view.row_stride + column * view.col_stride;
    if (view.is_short) {
        static_cast<Short*>(view.data)[index] = to_element<Short>(view, value);
    } else {
        static_cast<float*>(view.data)[index] = value;
    }
}

}  // namespace kiln::device
