// NumPy's .npy format: vectors and matrices of floats.
#pragma once

#include "row_file.hpp"

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace kiln::cli {

/// The bytes of a .npy file, on the disk or in an archive.
struct NpyBytes {
    std::int64_t size = 0;
    std::function<void(std::int64_t offset, std::span<char> bytes)> read;  ///< Is never asked for any beyond `size`.
};

/// Reads a file a few rows at a time. Once it is open, its size is known to match its header.
class NpyReader : public RowFile {
public:
    explicit NpyReader(const std::string& file);
    NpyReader(const std::string& name, NpyBytes bytes);

    void read(std::int64_t first_row, std::span<float> values) override;

private:
    std::string read_header();
    void parse_type(std::string_view field);
    void parse_shape(std::string_view field);
    void check_size();
    void read_run(std::int64_t first_element, std::size_t count, float* values, std::size_t stride);

    NpyBytes bytes_;
    std::size_t element_bytes_ = 0;
    bool swap_bytes_ = false;
    bool column_major_ = false;
    std::int64_t data_offset_ = 0;
};

/// What precedes the data of a row-major float32 matrix.
std::string npy_header(std::int64_t rows, std::int64_t cols);

}  // namespace kiln::cli
