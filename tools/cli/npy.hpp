// NumPy's .npy format: vectors and matrices of floats.
#pragma once

#include <cstdint>
#include <fstream>
#include <span>
#include <string>
#include <vector>

namespace kiln::cli {

enum class NpyType { float16, float32, float64, uint32 };

/// Reads a file a few rows at a time. Once it is open, its size is known to match its header.
class NpyReader {
public:
    explicit NpyReader(const std::string& file);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] NpyType type() const { return type_; }
    [[nodiscard]] bool is_vector() const { return shape_.size() == 1; }

    /// A vector counts as one column.
    [[nodiscard]] std::int64_t rows() const { return shape_.front(); }
    [[nodiscard]] std::int64_t cols() const { return is_vector() ? 1 : shape_.back(); }

    /// For messages: the file's name and its shape as NumPy prints it.
    [[nodiscard]] std::string describe() const;

    /// Fills `values` with whole rows from `first_row` on, row-major. A uint32 keeps its bits.
    void read(std::int64_t first_row, std::span<float> values);

private:
    std::string read_header();
    void parse_type(std::string_view field);
    void parse_shape(std::string_view field);
    void check_size();
    void read_run(std::int64_t first_element, std::size_t count, float* values, std::size_t stride);

    std::string name_;
    std::ifstream stream_;
    NpyType type_ = NpyType::float32;
    std::size_t element_bytes_ = 0;
    bool swap_bytes_ = false;
    bool column_major_ = false;
    std::vector<std::int64_t> shape_;
    std::int64_t data_offset_ = 0;
};

/// What precedes the data of a row-major float32 matrix.
std::string npy_header(std::int64_t rows, std::int64_t cols);

}  // namespace kiln::cli
