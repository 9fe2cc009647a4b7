// Host matrices laid out in device memory in every way that a view allows.
#pragma once

#include <kiln/kiln.hpp>

#include "base/half.hpp"
#include "reference/check_case.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace kiln::test {

using detail::reference::relative_error;

enum class Order { rows, padded_rows, columns, reversed };

struct Layout {
    DType type = DType::fp32;
    Order order = Order::rows;
};

inline constexpr Layout kEveryLayout[] = {{DType::fp32, Order::rows},        {DType::fp16, Order::rows},
                                          {DType::fp32, Order::padded_rows}, {DType::fp16, Order::padded_rows},
                                          {DType::fp32, Order::columns},     {DType::fp16, Order::columns},
                                          {DType::fp32, Order::reversed}};

/// Whatever lies between its elements, and at first the elements too, is NaN.
class DeviceMatrix {
public:
    DeviceMatrix(const Engine& engine, std::int64_t rows, int cols, Layout layout = {},
                 std::span<const float> values = {})
        : view_(nullptr, layout.type, rows, cols), size_(layout.type == DType::fp32 ? 4 : 2), buffer_(engine, 0) {
        std::int64_t elements = rows * cols;
        if (layout.order == Order::padded_rows) {
            first_ = 1;
            view_.row_stride = cols + 3;
            elements = (rows + 40) * view_.row_stride;
        } else if (layout.order == Order::columns) {
            view_.row_stride = 1;
            view_.col_stride = rows + 5;
            elements = cols * view_.col_stride;
        } else if (layout.order == Order::reversed) {
            first_ = std::max<std::int64_t>(elements - 1, 0);
            view_.row_stride = -cols;
            view_.col_stride = -1;
        }
        std::vector<unsigned char> bytes(static_cast<std::size_t>(elements) * size_, kUntouched);
        for (std::size_t i = 0; i < values.size(); ++i) {
            const std::uint16_t half = (is_bfloat() ? detail::to_bfloat : detail::to_half)(values[i]);
            std::memcpy(&bytes[offset_of(i)], size_ == 2 ? static_cast<const void*>(&half) : &values[i], size_);
        }
        buffer_ = Buffer(engine, bytes);
        view_.data = buffer_.data<char>() + static_cast<std::size_t>(first_) * size_;
    }

    DeviceMatrix(const Engine& engine, std::span<const float> values, int cols, Layout layout = {})
        : DeviceMatrix(engine, std::ssize(values) / cols, cols, layout, values) {}

    [[nodiscard]] const View& view() const { return view_; }

    [[nodiscard]] View rows(std::int64_t first, std::int64_t count) const {
        View part = view_;
        part.data = static_cast<char*>(part.data) + first * part.row_stride * static_cast<std::int64_t>(size_);
        part.rows = count;
        return part;
    }

    /// The elements, in dense rows. Checks that nothing else was written.
    [[nodiscard]] std::vector<float> read(Stream stream = nullptr) const {
        std::vector<unsigned char> bytes(buffer_.bytes());
        buffer_.download(bytes, {.stream = stream});
        std::vector<float> values(static_cast<std::size_t>(view_.rows * view_.cols));
        for (std::size_t i = 0; i < values.size(); ++i) {
            std::uint16_t half = 0;
            std::memcpy(size_ == 2 ? static_cast<void*>(&half) : &values[i], &bytes[offset_of(i)], size_);
            if (size_ == 2) values[i] = (is_bfloat() ? detail::from_bfloat : detail::from_half)(half);
            std::memset(&bytes[offset_of(i)], kUntouched, size_);
        }
        CHECK(std::ranges::all_of(bytes, [](unsigned char byte) { return byte == kUntouched; }));
        return values;
    }

private:
    static constexpr unsigned char kUntouched = 0xFF;

    [[nodiscard]] bool is_bfloat() const { return view_.type == DType::bf16; }

    [[nodiscard]] std::size_t offset_of(std::size_t element) const {
        const auto index = static_cast<std::int64_t>(element);
        return static_cast<std::size_t>(first_ + index / view_.cols * view_.row_stride +
                                        index % view_.cols * view_.col_stride) *
               size_;
    }

    View view_;
    std::size_t size_;
    std::int64_t first_ = 0;
    Buffer buffer_;
};

inline std::vector<float> infer_rows(const Engine& engine, const Model& model, std::span<const float> input,
                                     const InferOptions& options = {}) {
    const DeviceMatrix x(engine, input, model.config().n_input_dims());
    const DeviceMatrix y(engine, x.view().rows, model.config().n_output_dims());
    model.infer(x.view(), y.view(), options);
    return y.read(options.stream);
}

inline double distance(std::span<const float> got, std::span<const float> want) {
    return relative_error(got, std::vector<double>(want.begin(), want.end()));
}

}  // namespace kiln::test
