#include "runtime/views.hpp"

#include "base/fail.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::detail {
namespace {

int element_bytes(DType type) {
    return type == DType::fp32 ? 4 : 2;
}

void check_view(const ConstView& view, std::string_view role, int columns) {
    if (view.type != DType::fp32 && view.type != DType::fp16 && view.type != DType::bf16) {
        fail(ErrorKind::argument, "the {} has element type {}; expected fp32, fp16 or bf16", role,
             static_cast<int>(view.type));
    }
    if (view.rows < 0 || view.cols != columns) {
        fail(ErrorKind::argument, "the {} is {} x {}, but the model needs 0 or more rows of {} columns", role,
             view.rows, view.cols, columns);
    }
    if (view.rows == 0 || view.cols == 0) return;
    if (view.data == nullptr) fail(ErrorKind::argument, "the {} has {} rows but a null pointer", role, view.rows);
    if (reinterpret_cast<std::uintptr_t>(view.data) % static_cast<unsigned>(element_bytes(view.type)) != 0) {
        fail(ErrorKind::argument, "the {} is not aligned to its {}-byte elements", role, element_bytes(view.type));
    }
    // In floating point, which cannot overflow. The limit is far past any memory, and far short of 64 bits.
    const auto reach = [](std::int64_t count, std::int64_t stride) {
        return static_cast<double>(count) * std::max(1.0, std::abs(static_cast<double>(stride)));
    };
    if (reach(view.rows, view.row_stride) + reach(view.cols, view.col_stride) > 0x1p52) {
        fail(ErrorKind::argument, "the {} ({} x {}, strides {} and {}) spans more than 2^52 elements", role, view.rows,
             view.cols, view.row_stride, view.col_stride);
    }
}

/// Whether rows lie apart, or columns do. Every slice of an ordinary array has one or the other.
bool has_distinct_elements(const ConstView& view) {
    if (view.rows == 0 || view.cols == 0) return true;
    const std::int64_t down = std::abs(view.row_stride);
    const std::int64_t across = std::abs(view.col_stride);
    if (view.rows == 1) return view.cols == 1 || across > 0;
    if (view.cols == 1) return down > 0;
    return down > 0 && across > 0 && (down > (view.cols - 1) * across || across > (view.rows - 1) * down);
}

}  // namespace

void check_read(const ConstView& view, std::string_view role, std::int64_t rows, int columns) {
    check_view(view, role, columns);
    if (view.rows != rows) fail(ErrorKind::argument, "the input has {} rows but the {} has {}", rows, role, view.rows);
}

void check_written(const ConstView& view, std::string_view role, std::int64_t rows, int columns) {
    check_read(view, role, rows, columns);
    if (!has_distinct_elements(view)) {
        fail(ErrorKind::argument, "the {}'s strides ({} and {}) make its rows or columns overlap", role,
             view.row_stride, view.col_stride);
    }
}

void check_flat(const float* vector, std::string_view role) {
    if (reinterpret_cast<std::uintptr_t>(vector) % 16 != 0)
        fail(ErrorKind::argument, "the memory for the {} is not aligned to 16 bytes", role);
}

View block_of(const View& view, std::int64_t first_row, std::int64_t rows, int first_column, int columns) {
    const std::int64_t offset =
        (first_row * view.row_stride + first_column * view.col_stride) * element_bytes(view.type);
    return {view.data != nullptr ? static_cast<char*>(view.data) + offset : nullptr,
            view.type,
            rows,
            columns,
            view.row_stride,
            view.col_stride};
}

device::MatrixView kernel_view(const ConstView& view, std::int64_t first_row) {
    if (view.data == nullptr) return {};
    const std::int64_t pitch = view.row_stride * element_bytes(view.type);
    const char* data = static_cast<const char*>(view.data) + first_row * pitch;
    const std::uint64_t low_bits = reinterpret_cast<std::uintptr_t>(data) | static_cast<std::uint64_t>(pitch) | 16U;
    return {.data = const_cast<char*>(data),
            .row_stride = view.row_stride,
            .col_stride = view.col_stride,
            .is_short = view.type != DType::fp32,
            .is_bfloat = view.type == DType::bf16,
            .row_alignment = view.col_stride == 1 ? static_cast<int>(low_bits & (~low_bits + 1)) : 0};
}

}  // namespace kiln::detail
