// A vector or a matrix from one of the user's files, whatever its format.
#pragma once

#include "rounding.hpp"

#include <fmt/format.h>

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace kiln::cli {

enum class ValueType { float16, float32, float64, uint32 };

class RowFile {
public:
    virtual ~RowFile() = default;

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] ValueType type() const { return type_; }
    [[nodiscard]] const Rounding& rounding() const { return rounding_; }
    [[nodiscard]] bool is_vector() const { return shape_.size() == 1; }

    /// A vector counts as one column.
    [[nodiscard]] std::int64_t rows() const { return shape_.front(); }
    [[nodiscard]] std::int64_t cols() const { return is_vector() ? 1 : shape_.back(); }

    /// For messages: the file's name and its shape as NumPy prints it.
    [[nodiscard]] std::string describe() const {
        std::string lengths;
        for (const std::int64_t length : shape_) lengths += fmt::format("{}{}", lengths.empty() ? "" : ", ", length);
        return fmt::format("{} has shape ({}{})", name_, lengths, is_vector() ? "," : "");
    }

    /// For messages: where a person would look for a row.
    [[nodiscard]] virtual std::string place_of(std::int64_t row) const { return fmt::format("row {}", row); }

    /// Fills `values` with whole rows from `first_row` on, row-major. A uint32 keeps its bits.
    virtual void read(std::int64_t first_row, std::span<float> values) = 0;

protected:
    explicit RowFile(std::string name) : name_(std::move(name)) {}

    std::string name_;
    ValueType type_ = ValueType::float32;
    std::vector<std::int64_t> shape_;
    Rounding rounding_;
};

}  // namespace kiln::cli
