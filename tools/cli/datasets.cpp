#include "datasets.hpp"

#include "console.hpp"
#include "encodings.hpp"
#include "rows.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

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

    [[nodiscard]] std::vector<Extent> extents() override { return {{0, 1}, {0, 1}}; }

    [[nodiscard]] Sampler sampler(const Device& device, const Config& config) override {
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
    NpyReader file;
    std::vector<int> columns = {};  ///< As from `columns_in`.
    std::int64_t width = 0;

    void read(std::int64_t first_row, std::span<float> rows) {
        read_rows(file, columns, first_row, static_cast<std::size_t>(width), rows);
    }
};

void for_chunks(WideRows& rows, const std::function<void(std::int64_t first_row, const std::vector<float>&)>& take) {
    const std::int64_t chunk = chunk_rows(rows.width);
    std::vector<float> values;
    for (std::int64_t first = 0; first < rows.file.rows(); first += chunk) {
        values.resize(static_cast<std::size_t>(std::min(chunk, rows.file.rows() - first) * rows.width));
        rows.read(first, values);
        take(first, values);
    }
}

// One bad value would cost every step that draws it, which with large batches is every step.
void upload_rows(WideRows& rows, bool must_be_finite, Buffer& into, std::int64_t first_value) {
    for_chunks(rows, [&](std::int64_t first, const std::vector<float>& values) {
        const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
        if (must_be_finite && bad != values.end()) {
            reject("{}: row {} holds {} as a float32; expected finite values", rows.file.name(),
                   first + (bad - values.begin()) / rows.width, *bad);
        }
        into.upload(values, {.offset = static_cast<std::size_t>(first_value + first * rows.width) * sizeof(float)});
    });
}

class PairDataset : public Dataset {
public:
    PairDataset(const std::string& input_file, const std::string& target_file)
        : input_{NpyReader(input_file)}, target_{NpyReader(target_file)} {
        if (input_.file.rows() != target_.file.rows() || input_.file.rows() == 0) {
            reject("{} and {}; expected the same number of rows, and at least one", input_.file.describe(),
                   target_.file.describe());
        }
        require_floats(target_.file);
    }

    [[nodiscard]] Dims default_dims() const override {
        return {count_columns(input_.file), count_columns(target_.file)};
    }

    void check(const Config& config) override {
        std::int64_t needed = 0;
        for (const Port& port : config.inputs()) needed += port.is_needed ? port.n_dims : 0;
        const std::int64_t given = input_.file.cols();
        if ((given != config.n_input_dims() && given != needed) || target_.file.cols() != config.n_output_dims()) {
            reject("{} and {}, but the model has {} inputs and {} outputs", input_.file.describe(),
                   target_.file.describe(), config.n_input_dims(), config.n_output_dims());
        }
        input_.columns = columns_in(input_.file, config);
        input_.width = config.n_input_dims();
        target_.width = config.n_output_dims();
        target_.columns.resize(static_cast<std::size_t>(target_.width));
        std::iota(target_.columns.begin(), target_.columns.end(), 0);
        check_input_type(input_.file, config);
    }

    [[nodiscard]] std::vector<Extent> extents() override {
        constexpr float kInfinity = std::numeric_limits<float>::infinity();
        std::vector<Extent> columns(static_cast<std::size_t>(input_.width), {kInfinity, -kInfinity});
        for_chunks(input_, [&](std::int64_t /*first_row*/, const std::vector<float>& values) {
            for (std::size_t i = 0; i < values.size(); ++i) {
                Extent& column = columns[i % columns.size()];
                if (std::isfinite(values[i]))
                    column = {std::min(column.low, values[i]), std::max(column.high, values[i])};
            }
        });
        return columns;
    }

    [[nodiscard]] Sampler sampler(const Device& device, const Config& config) override {
        check(config);
        const std::int64_t input_values = rows() * input_.width;
        const auto bytes = static_cast<std::size_t>(input_values + rows() * target_.width) * sizeof(float);
        const auto values = std::make_shared<Buffer>(device.engine, bytes);
        upload_rows(input_, input_format(config) == InputFormat::floats, *values, 0);
        upload_rows(target_, true, *values, input_values);
        const PairSource source = {values->data<float>(), values->data<float>() + input_values,
                                   static_cast<unsigned long long>(rows()), config.n_input_dims(),
                                   config.n_output_dims()};
        return make_sampler(device, "draw_from_pairs", source, values);
    }

    [[nodiscard]] std::int64_t rows() const override { return input_.file.rows(); }

    void read(std::int64_t first_row, std::span<float> input, std::span<float> target) override {
        input_.read(first_row, input);
        target_.read(first_row, target);
    }

private:
    WideRows input_;
    WideRows target_;
};

}  // namespace

// One unit holds every sampler.
WarmResult warm_samplers(const Engine& engine, const TargetOptions& target) {
    return engine.warm(kSamplingSource->text, "draw_from_image", {.name = kSamplingSource->name}, target);
}

std::unique_ptr<Dataset> image_dataset(const Image& image) {
    return std::make_unique<ImageDataset>(image);
}

std::unique_ptr<Dataset> pair_dataset(const std::string& input_file, const std::string& target_file) {
    return std::make_unique<PairDataset>(input_file, target_file);
}

}  // namespace kiln::cli
