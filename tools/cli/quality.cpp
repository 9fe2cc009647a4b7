#include "quality.hpp"

#include "rows.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace kiln::cli {

Quality measure_quality(const Engine& engine, const Model& model, Dataset& data, const Split& split,
                        bool keep_outputs) {
    const auto n_inputs = static_cast<std::size_t>(model.config().n_input_dims());
    const auto n_outputs = static_cast<std::size_t>(model.config().n_output_dims());
    Quality quality;
    if (keep_outputs) quality.outputs.reserve(static_cast<std::size_t>(data.rows()) * n_outputs);
    std::vector<float> target;
    std::size_t row = 0;
    const auto fill = [&](std::int64_t first_row, std::span<float> input) {
        target.resize(input.size() / n_inputs * n_outputs);
        data.read(first_row, input, target);
    };
    const auto take = [&](std::span<const float> output) {
        for (std::size_t first = 0; first < output.size(); first += n_outputs) {
            double& squares = split.held_out.has[row++] ? quality.held_out_mse : quality.mse;
            for (std::size_t i = first; i < first + n_outputs; ++i)
                squares += std::pow(double{output[i]} - target[i], 2);
        }
        if (keep_outputs) quality.outputs.insert(quality.outputs.end(), output.begin(), output.end());
    };
    infer_in_chunks(engine, model, data.rows(), fill, take);
    const auto values_of = [&](const RowSet& rows) {
        return static_cast<double>(rows.count) * static_cast<double>(n_outputs);
    };
    quality.mse /= values_of(split.training);
    if (split.held_out.count > 0) quality.held_out_mse /= values_of(split.held_out);
    return quality;
}

Split rows_to_probe(const Split& split) {
    constexpr std::int64_t kProbedRows = 8192;
    constexpr std::uint64_t kProbeSeed = std::uint64_t{1} << 32;  // Beyond those of the split, so as not to follow it.
    return {choose_rows(split.training, kProbedRows, kProbeSeed), choose_rows(split.held_out, kProbedRows, kProbeSeed)};
}

ErrorProbe::ErrorProbe(const Engine& engine, const Config& config, Dataset& data, const RowSet& rows)
    : rows_(upload_rows(engine, config, data, rows)),
      output_(engine, rows_.target.bytes()),
      target_(rows_.target.bytes() / sizeof(float)) {
    rows_.target.download(target_);
}

double ErrorProbe::mean_squared_error(const Model& model) const {
    model.infer({rows_.input.data<float>(), rows_.count, model.config().n_input_dims()},
                {output_.data<float>(), rows_.count, model.config().n_output_dims()});
    std::vector<float> output(target_.size());
    output_.download(output);
    double squares = 0;
    for (std::size_t i = 0; i < output.size(); ++i) squares += std::pow(double{output[i]} - target_[i], 2);
    return squares / static_cast<double>(output.size());
}

double inference_seconds(const Device& device, const Model& model, const Sampler& draw, std::int64_t rows) {
    const int n_inputs = model.config().n_input_dims();
    const int n_outputs = model.config().n_output_dims();
    const Buffer x(device.engine, static_cast<std::size_t>(rows * n_inputs) * sizeof(float));
    const Buffer y(device.engine, static_cast<std::size_t>(rows * n_outputs) * sizeof(float));
    draw({x.data<float>(), y.data<float>(), rows, 0, 0});
    const auto infer = [&] { model.infer({x.data<float>(), rows, n_inputs}, {y.data<float>(), rows, n_outputs}); };
    // A GPU's first call may load a kernel, and calls in a row hide the time of launching them.
    if (!device.is_cpu) infer();
    const int calls = device.is_cpu ? 1 : 10;
    std::array<double, 3> seconds = {};
    for (double& elapsed : seconds) {
        elapsed = device.engine.time([&] {
            for (int i = 0; i < calls; ++i) infer();
        });
    }
    std::ranges::sort(seconds);
    return seconds[1] / calls;
}

}  // namespace kiln::cli
