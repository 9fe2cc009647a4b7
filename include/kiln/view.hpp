#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace kiln {

/// A `cudaStream_t` or `CUstream`. Null is the default stream. The `cpu` device ignores it.
using Stream = void*;

/// The element type of a view. Later releases may add types.
enum class DType { fp32, fp16, bf16 };

/// A matrix in the engine's memory, one sample a row. It owns nothing. Strides count elements, and may be negative.
template <class Void>
struct BasicView {
    using Float = std::conditional_t<std::is_const_v<Void>, const float, float>;

    Void* data = nullptr;
    DType type = DType::fp32;
    std::int64_t rows = 0;
    std::int64_t cols = 0;
    std::int64_t row_stride = 0;
    std::int64_t col_stride = 1;

    BasicView() = default;

    /// Dense row-major floats.
    BasicView(Float* floats, std::integral auto n_rows, std::integral auto n_cols)
        : BasicView(floats, DType::fp32, n_rows, n_cols) {}

    /// Dense row-major elements of any type.
    BasicView(Void* elements, DType element_type, std::integral auto n_rows, std::integral auto n_cols)
        : BasicView(elements, element_type, n_rows, n_cols, n_cols, 1) {}

    BasicView(Void* elements, DType element_type, std::integral auto n_rows, std::integral auto n_cols,
              std::integral auto row_step, std::integral auto col_step)
        : data(elements),
          type(element_type),
          rows(static_cast<std::int64_t>(n_rows)),
          cols(static_cast<std::int64_t>(n_cols)),
          row_stride(static_cast<std::int64_t>(row_step)),
          col_stride(static_cast<std::int64_t>(col_step)) {}

    /// A writable view is also a readable one.
    template <class Other, class = std::enable_if_t<std::is_const_v<Void> && !std::is_const_v<Other>>>
    BasicView(const BasicView<Other>& other)
        : BasicView(other.data, other.type, other.rows, other.cols, other.row_stride, other.col_stride) {}
};

using View = BasicView<void>;
using ConstView = BasicView<const void>;

/// The rows of one of a graph's inputs or outputs.
template <class Void>
struct BasicNamedView {
    std::string name;
    BasicView<Void> view;
};

using NamedView = BasicNamedView<void>;
using NamedConstView = BasicNamedView<const void>;

/// One view with a model's inputs or outputs side by side, or a view for each name, as in `{{"position", x}}`.
template <class Void>
struct BasicViews : BasicView<Void> {
    std::vector<BasicNamedView<Void>> named;  ///< If there are any, they count in place of the one view.

    using BasicView<Void>::BasicView;

    BasicViews() = default;
    BasicViews(std::initializer_list<BasicNamedView<Void>> views) : named(views) {}
    BasicViews(std::vector<BasicNamedView<Void>> views) : named(std::move(views)) {}

    template <std::convertible_to<BasicView<Void>> Other>
    BasicViews(const Other& other) {
        BasicView<Void>::operator=(other);
        if constexpr (requires { other.named; }) {
            for (const auto& one : other.named) named.push_back({one.name, one.view});
        }
    }
};

using Views = BasicViews<void>;
using ConstViews = BasicViews<const void>;

}  // namespace kiln
