// kiln infer: rows from one .npy file, through a model, into another.
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "engines.hpp"
#include "files.hpp"
#include "npy.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace kiln::cli {
namespace {

// Rows pass through in chunks, which bounds both host and device memory.
constexpr std::int64_t max_chunk_rows = 1 << 17;
constexpr std::int64_t max_chunk_values = 1 << 24;

void protect_inputs(const InferArguments& arguments) {
    for (const std::string& file : {arguments.config, arguments.input, arguments.params}) {
        std::error_code absent;
        if (std::filesystem::equivalent(file, arguments.output, absent)) reject("--output would overwrite {}", file);
    }
}

// The input's shape gives n_input_dims if neither the flag nor the config does.
Config config_for(const NpyReader& input, const std::string& file, ConfigOptions options) {
    try {
        return load_config(file, options);
    } catch (const Error& error) {
        if (!lacks_dims(error, "n_input_dims")) throw;
        if (input.cols() < 1 || !std::in_range<int>(input.cols()))
            reject("{}; expected (rows, inputs)", input.describe());
        options.n_input_dims = static_cast<int>(input.cols());
        return load_config(file, options);
    }
}

// A vector is a column if the model has one input, and else one row.
std::int64_t count_rows(const NpyReader& input, int n_inputs) {
    if (input.cols() == n_inputs) return input.rows();
    if (input.is_vector() && (input.rows() == 0 || input.rows() == n_inputs)) return input.rows() / n_inputs;
    reject("{0}, but the model has {1} inputs; expected (rows, {1})", input.describe(), n_inputs);
}

void check_input_type(const std::string& file, NpyType type, InputFormat format) {
    if (format == InputFormat::floats && type == NpyType::uint32) {
        reject("{} holds uint32, which only a grid with fixed_point_pos reads; expected float16, float32 or float64",
               file);
    }
    const bool keeps_bits = type == NpyType::uint32 || (format == InputFormat::mixed && type == NpyType::float32);
    if (format != InputFormat::floats && !keeps_bits) {
        reject("{} holds floats, but a grid with fixed_point_pos reads uint32: the position times 2^32", file);
    }
}

std::vector<float> read_params(const std::string& file, std::int64_t n_params) {
    NpyReader reader(file);
    if (reader.type() == NpyType::uint32) reject("{} holds uint32; expected float16, float32 or float64", file);
    if (std::min(reader.rows(), reader.cols()) > 1 || reader.rows() * reader.cols() != n_params) {
        reject("{}; expected a flat vector of the model's {} parameters", reader.describe(), n_params);
    }
    std::vector<float> params(static_cast<std::size_t>(n_params));
    reader.read(0, params);
    return params;
}

void evaluate(const Engine& engine, const Model& model, NpyReader& input, std::int64_t rows, OutputFile& output) {
    const std::int64_t n_inputs = model.config().n_input_dims();
    const std::int64_t n_outputs = model.config().n_output_dims();
    const std::string header = npy_header(rows, n_outputs);
    output.write(std::as_bytes(std::span(header)));
    if (rows == 0) return;

    const std::int64_t chunk =
        std::clamp<std::int64_t>(max_chunk_values / (n_inputs + n_outputs), 1, std::min(rows, max_chunk_rows));
    Buffer device_input(engine, static_cast<std::size_t>(chunk * n_inputs) * sizeof(float));
    const Buffer device_output(engine, static_cast<std::size_t>(chunk * n_outputs) * sizeof(float));
    std::vector<float> x;
    std::vector<float> y;
    for (std::int64_t first = 0; first < rows; first += chunk) {
        const std::int64_t count = std::min(chunk, rows - first);
        x.resize(static_cast<std::size_t>(count * n_inputs));
        y.resize(static_cast<std::size_t>(count * n_outputs));
        input.read(first, x);
        device_input.upload(x);
        model.infer({device_input.data<float>(), count, n_inputs}, {device_output.data<float>(), count, n_outputs});
        device_output.download(y);
        output.write(std::as_bytes(std::span(y)));
    }
}

}  // namespace

ExitStatus infer(const Flags& flags, const InferArguments& arguments) {
    protect_inputs(arguments);
    NpyReader input(arguments.input);
    const Config config = config_for(input, arguments.config, only_variant(flags));
    const std::int64_t rows = count_rows(input, config.n_input_dims());
    check_input_type(arguments.input, input.type(), input_format(config));
    const bool has_params = !arguments.params.empty();
    const std::vector<float> params =
        has_params ? read_params(arguments.params, config.n_params()) : std::vector<float>();

    const Engine engine = open_device(flags).engine;
    Model model(engine, config, {.seed = flags.seed});
    if (has_params) {
        model.set_params(params);
    } else if (config.n_params() > 0) {
        log_line(LogLevel::info, fmt::format("no --params, using the initial parameters of seed {}", flags.seed));
    }
    model.prepare();

    OutputFile output(arguments.output);
    evaluate(engine, model, input, rows, output);
    output.commit();

    if (flags.json) {
        print_json({{"output", arguments.output},
                    {"rows", rows},
                    {"n_output_dims", config.n_output_dims()},
                    {"device", engine.device_name()}});
    } else {
        fmt::print("{}: {} x {} float32, computed on {}\n", arguments.output, rows, config.n_output_dims(),
                   engine.device_name());
    }
    return ExitStatus::done;
}

}  // namespace kiln::cli
