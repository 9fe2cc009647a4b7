// kiln infer: rows from a file, through a model, into a .npy file.
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "encodings.hpp"
#include "engines.hpp"
#include "files.hpp"
#include "npy.hpp"
#include "paths.hpp"
#include "row_source.hpp"
#include "rows.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace kiln::cli {
namespace {

std::vector<float> read_params(RowFile& reader, std::int64_t n_params) {
    require_floats(reader);
    if (std::min(reader.rows(), reader.cols()) > 1 || reader.rows() * reader.cols() != n_params) {
        reject("{}; expected a flat vector of the model's {} parameters", reader.describe(), n_params);
    }
    std::vector<float> params(static_cast<std::size_t>(n_params));
    reader.read(0, params);
    return params;
}

Model make_model(const Engine& engine, const Flags& flags, const InferArguments& arguments, const Config& config) {
    if (is_checkpoint(path_of(arguments.config))) {
        return Model::load(
            engine, path_of(arguments.config),
            {.overrides = only_variant(flags).overrides, .log = log_line, .outputs = flags.config.outputs});
    }
    if (arguments.params.empty() && config.n_params() > 0) {
        log_line(LogLevel::info, fmt::format("no --params, using the initial parameters of seed {}", flags.seed));
    }
    return {engine, config, {.seed = flags.seed}};
}

/// The rows that are passing through the model.
struct Chunk {
    std::int64_t first_row = 0;
    std::span<const float> input = {};
};

void check_indices(std::span<const int> n_indices, const Chunk& chunk) {
    for (std::size_t i = 0; i < chunk.input.size(); ++i) {
        const int count = n_indices[i % n_indices.size()];
        const float value = chunk.input[i];
        if (count == 0 || std::isnan(value) ||
            (value >= 0 && value < static_cast<float>(count) && value == std::floor(value)))
            continue;
        reject("input {} is an index, a whole number from 0 to {}, but row {} has {}", i % n_indices.size(), count - 1,
               chunk.first_row + static_cast<std::int64_t>(i / n_indices.size()), value);
    }
}

// A row that holds NaN gives NaN. Any other that is not finite has left the range of the model's precision.
void check_range(const Config& config, const Chunk& chunk, std::span<const float> output) {
    const auto is_finite = [](float value) { return std::isfinite(value); };
    const auto n_inputs = static_cast<std::size_t>(config.n_input_dims());
    const auto n_outputs = static_cast<std::size_t>(config.n_output_dims());
    for (std::size_t row = 0; row < output.size() / n_outputs; ++row) {
        if (std::ranges::all_of(output.subspan(row * n_outputs, n_outputs), is_finite)) continue;
        if (!std::ranges::all_of(chunk.input.subspan(row * n_inputs, n_inputs), is_finite)) continue;
        throw Error(ErrorKind::device,
                    fmt::format("row {} has finite inputs but not finite outputs, so nothing was written{}",
                                chunk.first_row + static_cast<std::int64_t>(row), half_range_advice(config)));
    }
}

}  // namespace

ExitStatus infer(const Flags& flags, const InferArguments& arguments) {
    const Log log = input_log(flags.config.strict);
    const std::unique_ptr<RowFile> opened = open_rows(arguments.input, log);
    RowFile& input = *opened;
    const Config config = load_config(arguments.config, only_variant(flags), {.inputs = count_columns(input)});
    FileRoles files;
    for (const std::string& file : {arguments.config, file_of(arguments.input), file_of(arguments.params)})
        files.reads(file);
    files.reads(config);
    files.reads(flags.bundle);
    files.writes("--output", arguments.output);
    const std::vector<int> columns = columns_in(input, config);
    const std::int64_t rows = input.rows() * input.cols() / std::ssize(columns);
    check_input_type(input, config);
    const bool has_params = !arguments.params.empty();
    const std::vector<float> params =
        has_params ? read_params(*open_rows(arguments.params, log), config.n_params()) : std::vector<float>();

    const Engine engine = open_device(flags).engine;
    Model model = make_model(engine, flags, arguments, config);
    if (has_params) model.set_params(params);
    model.prepare();

    OutputFile output(arguments.output);
    const std::string header = npy_header(rows, config.n_output_dims());
    output.write(std::as_bytes(std::span(header)));
    const bool is_half = !half_range_advice(config).empty();
    const std::vector<int> n_indices = indices_by_column(config);
    const bool has_indices = std::ranges::any_of(n_indices, [](int count) { return count != 0; });
    Chunk chunk;
    const auto fill = [&](std::int64_t first_row, std::span<float> x) {
        read_rows(input, columns, first_row, config.n_input_dims(), x);
        chunk = {first_row, x};
        if (has_indices) check_indices(n_indices, chunk);
    };
    const auto take = [&](std::span<const float> y) {
        if (is_half) check_range(config, chunk, y);
        output.write(std::as_bytes(y));
    };
    infer_in_chunks(engine, model, rows, fill, take);
    output.commit();

    if (flags.json) {
        print_json({{"output", arguments.output},
                    {"rows", rows},
                    {"n_output_dims", config.n_output_dims()},
                    {"device", engine.device_name()}});
    } else {
        print_out("{}: {} x {} float32, computed on {}\n", arguments.output, rows, config.n_output_dims(),
                  engine.device_name());
    }
    return ExitStatus::done;
}

}  // namespace kiln::cli
