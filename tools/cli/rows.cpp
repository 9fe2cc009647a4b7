#include "rows.hpp"

#include "console.hpp"
#include "encodings.hpp"

#include <algorithm>

namespace kiln::cli {

int count_columns(const RowFile& file) {
    if (file.cols() < 1 || !std::in_range<int>(file.cols())) reject("{}; expected (rows, columns)", file.describe());
    return static_cast<int>(file.cols());
}

void require_floats(const RowFile& file) {
    if (file.type() == ValueType::uint32) reject("{} holds uint32; expected float16, float32 or float64", file.name());
}

void check_input_type(const RowFile& input, const Config& config) {
    const InputFormat format = input_format(config);
    const ValueType type = input.type();
    if (format == InputFormat::floats && type == ValueType::uint32) {
        reject("{} holds uint32, which only a grid with fixed_point_pos reads; expected float16, float32 or float64",
               input.name());
    }
    const bool keeps_bits = type == ValueType::uint32 || (format == InputFormat::mixed && type == ValueType::float32);
    if (format != InputFormat::floats && !keeps_bits) {
        reject("{} holds floats, but a grid with fixed_point_pos reads uint32: the position times 2^32", input.name());
    }
}

std::vector<int> columns_in(const RowFile& input, const Config& config) {
    std::vector<int> all;
    std::vector<int> needed;
    for (const Port& port : config.inputs()) {
        for (int i = 0; i < port.n_dims; ++i) {
            all.push_back(port.first_column + i);
            if (port.is_needed) needed.push_back(all.back());
        }
    }
    // A vector is a column if the model takes one, and else one row.
    for (const std::vector<int>& columns : {all, needed}) {
        const std::int64_t count = std::ssize(columns);
        if (input.cols() == count || (input.is_vector() && (input.rows() == 0 || input.rows() == count)))
            return columns;
    }
    const std::string fewer =
        needed == all ? "" : fmt::format(", or (rows, {}) with those that its outputs need", needed.size());
    reject("{0}, but the model has {1} inputs; expected (rows, {1}){2}", input.describe(), all.size(), fewer);
}

void read_rows(RowFile& input, std::span<const int> columns, std::int64_t first_row, std::size_t width,
               std::span<float> rows) {
    if (columns.size() == width) return input.read(first_row, rows);
    std::vector<float> given(rows.size() / width * columns.size());
    input.read(first_row, given);
    std::ranges::fill(rows, 0.0F);
    for (std::size_t i = 0; i < given.size(); ++i)
        rows[i / columns.size() * width + columns[i % columns.size()]] = given[i];
}

std::int64_t chunk_rows(std::int64_t cols) {
    constexpr std::int64_t kMaxRows = 1 << 17;
    constexpr std::int64_t kMaxValues = 1 << 24;
    return std::clamp<std::int64_t>(kMaxValues / cols, 1, kMaxRows);
}

void infer_in_chunks(const Engine& engine, const Model& model, std::int64_t rows, const FillInput& fill,
                     const TakeOutput& take) {
    if (rows == 0) return;
    const std::int64_t n_inputs = model.config().n_input_dims();
    const std::int64_t n_outputs = model.config().n_output_dims();
    const std::int64_t chunk = std::min(rows, chunk_rows(n_inputs + n_outputs));
    Buffer device_input(engine, static_cast<std::size_t>(chunk * n_inputs) * sizeof(float));
    const Buffer device_output(engine, static_cast<std::size_t>(chunk * n_outputs) * sizeof(float));
    std::vector<float> x;
    std::vector<float> y;
    for (std::int64_t first = 0; first < rows; first += chunk) {
        const std::int64_t count = std::min(chunk, rows - first);
        x.resize(static_cast<std::size_t>(count * n_inputs));
        y.resize(static_cast<std::size_t>(count * n_outputs));
        fill(first, x);
        device_input.upload(x);
        model.infer({device_input.data<float>(), count, n_inputs}, {device_output.data<float>(), count, n_outputs});
        device_output.download(y);
        take(y);
    }
}

}  // namespace kiln::cli
