// Rows on the host: whether a file's suit a model, and how they pass through one.
#pragma once

#include "row_file.hpp"

#include <kiln/kiln.hpp>

#include <cstdint>
#include <functional>
#include <span>

namespace kiln::cli {

/// The width of a file's rows, as a model's number of inputs or outputs.
int count_columns(const RowFile& file);

void require_floats(const RowFile& file);
void check_input_type(const RowFile& input, const Config& config);

/// The model's input column for each of the file's: all of them, or only those that its outputs need.
std::vector<int> columns_in(const RowFile& input, const Config& config);

/// Fills rows of the model's width. Columns that the file lacks are zeros.
void read_rows(RowFile& input, std::span<const int> columns, std::int64_t first_row, std::size_t width,
               std::span<float> rows);

/// How many rows of this width to hold at a time, which bounds both host and device memory.
std::int64_t chunk_rows(std::int64_t cols);

using FillInput = std::function<void(std::int64_t first_row, std::span<float> input)>;
using TakeOutput = std::function<void(std::span<const float> output)>;

/// Evaluates any number of rows, a chunk at a time.
void infer_in_chunks(const Engine& engine, const Model& model, std::int64_t rows, const FillInput& fill,
                     const TakeOutput& take);

}  // namespace kiln::cli
