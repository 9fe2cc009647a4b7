#include "reference/check_case.hpp"

#include "base/fail.hpp"
#include "base/integers.hpp"
#include "reference/activation.hpp"
#include "reference/evaluate.hpp"
#include "reference/half.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>
#include <numeric>

namespace kiln::detail::reference {
namespace {

constexpr float kAllLevels = std::numeric_limits<float>::infinity();

void mark_float_inputs(const Encoding& encoding, std::vector<bool>& is_float) {
    const auto* grid = std::get_if<Grid>(&encoding.kind);
    if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        for (const Encoding& part : composite->parts) mark_float_inputs(part, is_float);
    } else if (grid == nullptr || !grid->fixed_point_pos) {
        std::fill_n(is_float.begin() + encoding.first_input, encoding.n_inputs, true);
    }
}

struct Statistics {
    double spread = 0;  ///< The root mean square distance from each column's mean.
    double size = 0;    ///< The root mean square.
    double peak = 0;
};

Statistics measure(std::span<const double> values, std::size_t columns) {
    const auto count = static_cast<double>(values.size());
    std::vector<double> means(columns);
    for (std::size_t i = 0; i < values.size(); ++i) means[i % columns] += values[i] * double(columns) / count;
    Statistics result;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const double deviation = values[i] - means[i % columns];
        result.spread += deviation * deviation / count;
        result.size += values[i] * values[i] / count;
        result.peak = std::max(result.peak, std::abs(values[i]));
    }
    return {std::sqrt(result.spread), std::sqrt(result.size), result.peak};
}

/// The size of the sums that suits a layer: 1, or the power of two that undoes a steep Sine or Softplus.
float natural_size(const Layer& layer) {
    if (layer.activation != Activation::sine && layer.activation != Activation::softplus) return 1;
    const float steepness = layer.activation_parameter / default_parameter(layer.activation);
    return std::exp2(-std::round(std::log2(std::clamp(steepness, 1.0F, 0x1p13F))));
}

/// The power of two that makes sums vary by about their natural size from row to row, unless that makes them large.
float choose_gain(const Statistics& sums, const Layer& layer) {
    const Activation activation = layer.activation;
    const double peak_limit = activation == Activation::exponential ? 3 : 16;
    const double max_size = activation == Activation::sigmoid ? 6 : 2;
    int exponent = 8;
    const auto too_large = [&] {
        return std::ldexp(std::max({sums.spread, sums.size / max_size, sums.peak / peak_limit}), exponent) >
               natural_size(layer);
    };
    while (exponent > -14 && too_large()) --exponent;  // Below 2^-14 the weights would not be exact in fp16.
    return std::ldexp(1.0F, exponent);
}

std::vector<double> evaluate_part(const Encoding& encoding, std::vector<Layer> layers, std::span<const float> params,
                                  const ConstView& input, std::vector<InputRange> input_ranges = {}) {
    Spec part;
    part.input_ranges = std::move(input_ranges);
    part.n_inputs = static_cast<int>(input.cols);
    part.n_outputs = layers.empty() ? encoding.width : layers.back().outputs;
    part.encoding = encoding;
    part.layers = std::move(layers);
    return evaluate_exactly(part, params, input, kAllLevels);
}

void draw_params(const Spec& spec, std::span<float> params, std::int64_t first, std::int64_t count, Recipe recipe,
                 float gain) {
    for (std::int64_t i = first; i < first + count; ++i)
        params[i] = exact_in_model(spec, recipe.signed_value(Recipe::kParamsStream, i)) * gain;
}

/// Draws and scales one layer, and returns what it makes of `input`.
///
/// One draw of a narrow layer can be dead, or have sums that nearly cancel and so magnify rounding. Such a layer
/// takes the liveliest of several draws.
std::vector<double> calibrate_layer(const Spec& spec, const Layer& layer, const ConstView& input, Recipe recipe,
                                    std::span<float> params) {
    const Encoding unchanged{.kind = Identity{}, .n_inputs = layer.inputs, .width = layer.inputs};
    Layer linear = layer;
    linear.activation = Activation::none;
    linear.bias = false;
    linear.skip_inputs = 0;
    const auto draw_layer = [&](Recipe drawn, float gain) {
        draw_params(spec, params, layer.param_offset, std::int64_t{layer.stored_outputs} * layer.inputs, drawn, gain);
        if (layer.bias)
            draw_params(spec, params, layer.bias_offset, layer.stored_outputs, drawn, natural_size(layer) / 2);
    };

    struct Draw {
        Recipe recipe;
        float gain = 1;
        double liveliness = 0;
        std::vector<double> values = {};
    } best{recipe};
    for (int attempt = 0; attempt < divide_up(16, layer.outputs); ++attempt, ++recipe.seed) {
        draw_layer(recipe, 1);
        std::vector<double> values = evaluate_part(unchanged, {linear}, params, input);
        const float gain = choose_gain(measure(values, layer.outputs), layer);
        for (std::size_t i = 0; i < values.size(); ++i) {
            values[i] = values[i] * gain + (layer.bias ? params[layer.bias_offset + i % layer.outputs] : 0);
        }
        activate(layer, std::span(values));
        const double liveliness = measure(values, layer.outputs).spread / gain;
        if (attempt == 0 || liveliness > best.liveliness) best = {recipe, gain, liveliness, std::move(values)};
    }
    draw_layer(best.recipe, best.gain);
    return best.values;
}

std::vector<float> calibrate_params(const Spec& spec, const ConstView& sample, Recipe recipe) {
    std::vector<float> params(static_cast<std::size_t>(spec.n_params));
    draw_params(spec, params, 0, spec.n_params, recipe, 1);
    const std::vector<double> features = evaluate_part(spec.encoding, {}, params, sample, spec.input_ranges);
    std::vector<double> values = features;
    for (const Layer& layer : spec.layers) {
        const int passed_on = layer.inputs - layer.skip_inputs;
        std::vector<float> layer_input;
        for (std::int64_t row = 0; row < sample.rows; ++row) {
            std::copy_n(features.begin() + row * layer.skip_inputs, layer.skip_inputs, std::back_inserter(layer_input));
            std::copy_n(values.begin() + row * passed_on, passed_on, std::back_inserter(layer_input));
        }
        values = calibrate_layer(spec, layer, {layer_input.data(), sample.rows, layer.inputs}, recipe, params);
    }
    return params;
}

/// Stacked exponentials would blow up a rare row that a sample missed, so they are calibrated on every row.
std::int64_t calibration_rows(const Spec& spec, std::int64_t rows) {
    constexpr std::int64_t kSample = 128;
    const bool stacked = spec.layers.size() > 1 && spec.layers.front().activation == Activation::exponential;
    return stacked ? std::max(rows, kSample) : kSample;
}

}  // namespace

std::vector<float> make_input(const Spec& spec, std::int64_t rows, Recipe recipe) {
    std::vector<bool> is_float(spec.n_inputs);
    mark_float_inputs(spec.encoding, is_float);
    std::vector<float> input(static_cast<std::size_t>(rows * spec.n_inputs));
    for (std::size_t i = 0; i < input.size(); ++i) {
        const std::size_t column = i % is_float.size();
        const auto [low, high] = spec.input_ranges.empty() ? InputRange{} : spec.input_ranges[column];
        input[i] = is_float[column] ? low + (high - low) * recipe.unit_value(Recipe::kInputStream, i)
                                    : std::bit_cast<float>(recipe.bits(Recipe::kInputStream, i));
    }
    return input;
}

std::vector<float> make_params(const Spec& spec, std::int64_t rows, Recipe recipe) {
    const std::int64_t sample_rows = calibration_rows(spec, rows);
    return calibrate_params(spec, {make_input(spec, sample_rows, recipe).data(), sample_rows, spec.n_inputs}, recipe);
}

double output_tolerance(const Spec& spec) {
    if (spec.precision == Precision::fp32) return 5e-5;
    if (spec.layers.empty()) return 3e-3 * coarseness(spec);
    const bool deep = spec.layers.size() > 5;
    const bool wide_or_sine = std::any_of(spec.layers.begin(), spec.layers.end(), [](const Layer& layer) {
        return layer.inputs >= 256 || layer.activation == Activation::sine;
    });
    return (deep || wide_or_sine ? 1e-2 : 5e-3) * coarseness(spec);
}

double coarseness(const Spec& spec) {
    return spec.precision == Precision::bf16 ? 8 : 1;
}

float exact_in_model(const Spec& spec, float value) {
    return spec.precision == Precision::bf16 ? from_bfloat(to_bfloat(value)) : from_half(to_half(value));
}

CheckCase make_check_case(const Spec& spec, std::int64_t rows, std::uint32_t seed) {
    const Recipe recipe{seed};
    CheckCase result;
    result.params = make_params(spec, rows, recipe);
    result.input = make_input(spec, rows, recipe);
    result.expected = evaluate_exactly(spec, result.params, {result.input.data(), rows, spec.n_inputs}, kAllLevels);
    result.tolerance = output_tolerance(spec);
    return result;
}

std::vector<PartError> param_errors(const Spec& spec, std::span<const float> got, std::span<const double> want) {
    std::vector<PartError> parts;
    const auto note = [&](const char* part, std::string block, double error) {
        if (parts.empty() || parts.back().part != part) parts.push_back({part, block, error});
        if (error > parts.back().error) parts.back() = {part, std::move(block), error};
    };
    // A few sums can cancel by chance, so a block of those counts as at least `usual_norm` large.
    const auto error_of = [&](std::int64_t first, std::int64_t count, double usual_norm = 0) {
        const double error = relative_error(got.subspan(first, count), want.subspan(first, count));
        const double own = l2_norm(want.subspan(first, count));
        return own > 0 && usual_norm > own ? error * own / usual_norm : error;
    };
    const auto matrix_size = [](const Layer& layer) { return std::int64_t{layer.stored_outputs} * layer.inputs; };
    for (std::size_t i = 0; i < spec.layers.size(); ++i)
        note("matrices", fmt::format("layer {}", i),
             error_of(spec.layers[i].param_offset, matrix_size(spec.layers[i])));
    for (std::size_t i = 0; i < spec.layers.size() && spec.layers[i].bias; ++i) {
        const Layer& layer = spec.layers[i];
        // Biases are one more column of the matrix.
        const double column = l2_norm(want.subspan(layer.param_offset, matrix_size(layer))) / std::sqrt(layer.inputs);
        note("biases", fmt::format("layer {}", i), error_of(layer.bias_offset, layer.stored_outputs, column));
    }
    const std::vector<const Encoding*> grids = grids_of(spec.encoding);
    for (std::size_t number = 0; number < grids.size(); ++number) {
        const auto& grid = std::get<Grid>(grids[number]->kind);
        const double level_norm =
            l2_norm(want.subspan(grid.param_offset, grid.n_params)) / std::sqrt(grid.levels.size());
        for (std::size_t i = 0; i < grid.levels.size(); ++i) {
            const GridLevel& level = grid.levels[i];
            const bool has_one_entry = level.indexing == LevelIndexing::first_entry || level.size == 1;
            note("tables", fmt::format("grid {} level {}", number, i),
                 error_of(grid.param_offset + level.first_entry * grid.n_features,
                          std::int64_t{level.size} * grid.n_features, has_one_entry ? level_norm : 0));
        }
    }
    return parts;
}

double l2_norm(std::span<const double> values) {
    return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

double relative_error(std::span<const float> got, std::span<const double> want) {
    if (got.size() != want.size()) {
        fail(ErrorKind::argument, "cannot compare {} values with {}", got.size(), want.size());
    }
    double error_squared = 0;
    double want_squared = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
        if (!std::isfinite(got[i])) return std::numeric_limits<double>::infinity();
        error_squared += (got[i] - want[i]) * (got[i] - want[i]);
        want_squared += want[i] * want[i];
    }
    return std::sqrt(error_squared / (want_squared == 0 ? 1 : want_squared));
}

}  // namespace kiln::detail::reference
