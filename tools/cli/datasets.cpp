#include "datasets.hpp"

#include "console.hpp"
#include "encodings.hpp"
#include "row_source.hpp"
#include "rows.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <set>
#include <utility>

namespace kiln::cli {
namespace {

struct EmbeddedFile {
    const char* name;
    std::string_view text;
};

constexpr EmbeddedFile kSamplingSource[] = {
#include "sampling.inc"
};

/// `memory` is what `source` points into.
template <class Source>
Sampler make_sampler(const Device& device, std::string_view entry, const Source& source,
                     const std::shared_ptr<void>& memory) {
    if (device.is_cpu) {
        return [source, memory](const Batch& batch) {
            for (long long row = 0; row < batch.rows; ++row) draw_row(source, batch, row);
        };
    }
    const Kernel kernel = device.engine.compile(kSamplingSource->text, entry, {.name = kSamplingSource->name});
    return [kernel, source, memory](const Batch& batch) {
        constexpr int kThreads = 256;
        kernel.launch({.grid = (batch.rows + kThreads - 1) / kThreads, .block = kThreads}, source, batch);
    };
}

Sampler row_sampler(const Device& device, const Config& config, Dataset& data, const RowSet& training) {
    const auto rows = std::make_shared<DeviceRows>(upload_rows(device.engine, config, data, training));
    const PairSource source = {rows->input.data<float>(), rows->target.data<float>(),
                               static_cast<unsigned long long>(rows->count), config.n_input_dims(),
                               config.n_output_dims()};
    return make_sampler(device, "draw_from_pairs", source, rows);
}

/// Puts the rows of a chunk that are in `rows` at the given row of a buffer, and returns how many they are.
std::size_t upload_chosen(std::vector<float>& chunk, std::size_t width, const RowSet& rows, std::size_t first_row,
                          Buffer& into, std::size_t first_place) {
    std::size_t count = 0;
    for (std::size_t row = 0; row < chunk.size() / width; ++row) {
        if (rows.has[first_row + row])
            std::memmove(&chunk[count++ * width], &chunk[row * width], width * sizeof(float));
    }
    if (count > 0) into.upload(std::span(chunk).first(count * width), {.offset = first_place * width * sizeof(float)});
    return count;
}

class ImageDataset : public Dataset {
public:
    explicit ImageDataset(const Image& image) : image_(image) {}

    [[nodiscard]] Dims default_dims() const override { return {2, image_.has_alpha() ? 4 : 3}; }

    void check(const Config& config) override {
        const int outputs = config.n_output_dims();
        const std::set<int> suitable = {image_.colours(), image_.channels, 3, default_dims().outputs};
        if (config.n_input_dims() != 2 || !suitable.contains(outputs)) {
            reject(
                "the model has {} inputs and {} outputs, but this picture needs 2 and {} (see --in-dims, --out-dims)",
                config.n_input_dims(), outputs, fmt::join(suitable, " or "));
        }
        if (input_format(config) != InputFormat::floats) {
            reject("a picture is sampled at float positions; add --set encoding.fixed_point_pos=false");
        }
    }

    [[nodiscard]] std::vector<Extent> extents() override { return {{0, 1, false}, {0, 1, false}}; }

    [[nodiscard]] Sampler sampler(const Device& device, const Config& config, const RowSet& training) override {
        // A target between pixel centres would mix in held-out pixels.
        if (training.count < rows()) return row_sampler(device, config, *this, training);
        const auto values = std::make_shared<Buffer>(device.engine, image_.values);
        const ImageSource source = {values->data<float>(), image_.width, image_.height, image_.channels,
                                    config.n_output_dims()};
        return make_sampler(device, "draw_from_image", source, values);
    }

    [[nodiscard]] std::int64_t rows() const override { return std::int64_t{image_.width} * image_.height; }

    void read(std::int64_t first_row, std::span<float> input, std::span<float> target) override {
        const auto width = static_cast<std::size_t>(image_.width);
        const auto channels = static_cast<std::size_t>(image_.channels);
        const std::size_t count = input.size() / 2;
        const std::size_t outputs = target.size() / count;
        for (std::size_t i = 0; i < count; ++i) {
            const std::size_t pixel = static_cast<std::size_t>(first_row) + i;
            const std::size_t y = pixel / width;
            input[2 * i] = (static_cast<float>(pixel - y * width) + 0.5F) / static_cast<float>(image_.width);
            input[2 * i + 1] = (static_cast<float>(y) + 0.5F) / static_cast<float>(image_.height);
            for (std::size_t c = 0; c < outputs; ++c) {
                const int channel = channel_of(static_cast<int>(c), static_cast<int>(outputs), image_.channels);
                target[i * outputs + c] = image_.values[pixel * channels + channel];
            }
        }
    }

private:
    const Image& image_;
};

/// A file's rows, as wide as a model takes them.
struct WideRows {
    std::unique_ptr<RowFile> file;
    std::vector<int> columns = {};  ///< As from `columns_in`.
    std::int64_t width = 0;

    void read(std::int64_t first_row, std::span<float> rows) {
        read_rows(*file, columns, first_row, static_cast<std::size_t>(width), rows);
    }

    // One bad value would cost every step that draws it, which with large batches is every step.
    void require_finite(std::int64_t first_row, std::span<const float> rows) const {
        const auto bad = std::ranges::find_if(rows, [](float value) { return !std::isfinite(value); });
        if (bad == rows.end()) return;
        reject("{}: {} holds {} as a float32; expected finite values", file->name(),
               file->place_of(first_row + (bad - rows.begin()) / width), *bad);
    }
};

class PairDataset : public Dataset {
public:
    PairDataset(const std::string& input, const std::string& target, const Log& log)
        : input_{open_rows(input, log)}, target_{open_rows(target, log)}, log_(log) {
        if (input_.file->rows() != target_.file->rows() || input_.file->rows() == 0) {
            reject("{} and {}; expected the same number of rows, and at least one", input_.file->describe(),
                   target_.file->describe());
        }
        require_floats(*target_.file);
    }

    [[nodiscard]] Dims default_dims() const override {
        return {count_columns(*input_.file), count_columns(*target_.file)};
    }

    void check(const Config& config) override {
        std::int64_t needed = 0;
        for (const Port& port : config.inputs()) needed += port.is_needed ? port.n_dims : 0;
        const std::int64_t given = input_.file->cols();
        if ((given != config.n_input_dims() && given != needed) || target_.file->cols() != config.n_output_dims()) {
            reject("{} and {}, but the model has {} inputs and {} outputs", input_.file->describe(),
                   target_.file->describe(), config.n_input_dims(), config.n_output_dims());
        }
        input_.columns = columns_in(*input_.file, config);
        input_.width = config.n_input_dims();
        target_.width = config.n_output_dims();
        target_.columns.resize(static_cast<std::size_t>(target_.width));
        std::iota(target_.columns.begin(), target_.columns.end(), 0);
        check_input_type(*input_.file, config);
        are_inputs_floats_ = input_format(config) == InputFormat::floats;
    }

    [[nodiscard]] std::vector<Extent> extents() override {
        std::vector<Extent> columns(static_cast<std::size_t>(input_.width), Extent::none());
        const std::int64_t chunk = chunk_rows(input_.width);
        std::vector<float> values;
        for (std::int64_t first = 0; first < rows(); first += chunk) {
            values.resize(static_cast<std::size_t>(std::min(chunk, rows() - first) * input_.width));
            input_.read(first, values);
            widen(columns, values);
        }
        if (const std::string problem = input_.file->rounding().problem();
            !problem.empty() && !std::exchange(has_warned_, true)) {
            log_(LogLevel::warning,
                 fmt::format("{}: {}; subtract its least value from it", input_.file->name(), problem));
        }
        return columns;
    }

    [[nodiscard]] Sampler sampler(const Device& device, const Config& config, const RowSet& training) override {
        check(config);
        return row_sampler(device, config, *this, training);
    }

    [[nodiscard]] std::int64_t rows() const override { return input_.file->rows(); }

    void read(std::int64_t first_row, std::span<float> input, std::span<float> target) override {
        input_.read(first_row, input);
        target_.read(first_row, target);
        if (are_inputs_floats_) input_.require_finite(first_row, input);
        target_.require_finite(first_row, target);
    }

private:
    WideRows input_;
    WideRows target_;
    Log log_;
    bool has_warned_ = false;
    bool are_inputs_floats_ = true;
};

}  // namespace

DeviceRows upload_rows(const Engine& engine, const Config& config, Dataset& data, const RowSet& rows) {
    const auto n_inputs = static_cast<std::size_t>(config.n_input_dims());
    const auto n_outputs = static_cast<std::size_t>(config.n_output_dims());
    const std::size_t column_bytes = static_cast<std::size_t>(rows.count) * sizeof(float);
    DeviceRows uploaded = {Buffer(engine, column_bytes * n_inputs), Buffer(engine, column_bytes * n_outputs),
                           rows.count};
    const auto chunk = static_cast<std::size_t>(chunk_rows(config.n_input_dims() + config.n_output_dims()));
    std::vector<float> input;
    std::vector<float> target;
    for (std::size_t first = 0, placed = 0; first < rows.has.size(); first += chunk) {
        const std::size_t count = std::min(chunk, rows.has.size() - first);
        input.resize(count * n_inputs);
        target.resize(count * n_outputs);
        data.read(static_cast<std::int64_t>(first), input, target);
        upload_chosen(input, n_inputs, rows, first, uploaded.input, placed);
        placed += upload_chosen(target, n_outputs, rows, first, uploaded.target, placed);
    }
    return uploaded;
}

// One unit holds every sampler.
WarmResult warm_samplers(const Engine& engine, const TargetOptions& target) {
    return engine.warm(kSamplingSource->text, "draw_from_image", {.name = kSamplingSource->name}, target);
}

std::unique_ptr<Dataset> image_dataset(const Image& image) {
    return std::make_unique<ImageDataset>(image);
}

std::unique_ptr<Dataset> pair_dataset(const std::string& input, const std::string& target, const Log& log) {
    return std::make_unique<PairDataset>(input, target, log);
}

}  // namespace kiln::cli
