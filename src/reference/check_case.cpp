#include "reference/check_case.hpp"

#include "base/fail.hpp"
#include "reference/activation.hpp"
#include "reference/evaluate.hpp"
#include "reference/recipe.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace kiln::detail::reference {
namespace {

constexpr float all_levels = std::numeric_limits<float>::infinity();

void mark_float_inputs(const Encoding& encoding, std::vector<bool>& is_float) {
    const auto* grid = std::get_if<Grid>(&encoding.kind);
    if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        for (const Encoding& part : composite->parts) mark_float_inputs(part, is_float);
    } else if (grid == nullptr || !grid->fixed_point_pos) {
        std::fill_n(is_float.begin() + encoding.first_input, encoding.n_inputs, true);
    }
}

/// Values in (0, 1). A column that nothing reads as a float gets 32 random bits, as fixed-point grids want.
std::vector<float> make_input(const Spec& spec, std::int64_t rows, Recipe recipe) {
    std::vector<bool> is_float(spec.n_inputs);
    mark_float_inputs(spec.encoding, is_float);
    std::vector<float> input(static_cast<std::size_t>(rows * spec.n_inputs));
    for (std::size_t i = 0; i < input.size(); ++i) {
        input[i] = is_float[i % is_float.size()] ? recipe.unit_value(Recipe::input_stream, i)
                                                 : std::bit_cast<float>(recipe.bits(Recipe::input_stream, i));
    }
    return input;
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

/// The power of two that makes a layer's sums vary by about one from row to row, unless that makes them large.
double choose_gain(const Statistics& sums, Activation activation) {
    const double peak_limit = activation == Activation::exponential ? 2 : 16;
    const double max_size = activation == Activation::sigmoid ? 4 : 2;
    int exponent = 8;
    const auto too_large = [&] {
        return std::ldexp(std::max({sums.spread, sums.size / max_size, sums.peak / peak_limit}), exponent) > 1;
    };
    while (exponent > -14 && too_large()) --exponent;  // Below 2^-14 the weights would not be exact in fp16.
    return std::ldexp(1.0, exponent);
}

std::vector<double> activated(std::vector<double> sums, double gain, Activation activation) {
    for (double& sum : sums) sum *= gain;
    activate(activation, std::span(sums));
    return sums;
}

std::vector<double> evaluate_part(const Encoding& encoding, std::vector<Layer> layers, std::span<const float> params,
                                  const ConstView& input) {
    Spec part;
    part.n_inputs = static_cast<int>(input.cols);
    part.n_outputs = layers.empty() ? encoding.width : layers.back().outputs;
    part.encoding = encoding;
    part.layers = std::move(layers);
    return evaluate_exactly(part, params, input, all_levels);
}

/// Scales each matrix in turn by what it does to the rows of `input`.
void calibrate(const Spec& spec, const ConstView& input, std::span<float> params) {
    std::vector<double> values = evaluate_part(spec.encoding, {}, params, input);
    for (const Layer& layer : spec.layers) {
        Layer linear = layer;
        linear.activation = Activation::none;
        const std::vector<float> layer_input(values.begin(), values.end());
        const std::vector<double> sums =
            evaluate_part({.kind = Identity{}, .n_inputs = layer.inputs, .width = layer.inputs}, {linear}, params,
                          {layer_input.data(), input.rows, layer.inputs});

        double gain = choose_gain(measure(sums, layer.outputs), layer.activation);
        values = activated(sums, gain, layer.activation);
        // A narrow layer can be dead, with all its sums on the flat side of the activation. Its negative is not.
        std::vector<double> negated = activated(sums, -gain, layer.activation);
        if (measure(negated, layer.outputs).spread > 1.5 * measure(values, layer.outputs).spread) {
            gain = -gain;
            values = std::move(negated);
        }
        for (float& weight : params.subspan(layer.param_offset, layer.stored_outputs * layer.inputs)) {
            weight *= static_cast<float>(gain);
        }
    }
}

/// Stacked exponentials would blow up a rare row that a sample missed, so they are calibrated on every row.
std::int64_t calibration_rows(const Spec& spec, std::int64_t rows) {
    constexpr std::int64_t sample = 128;
    const bool stacked = spec.layers.size() > 1 && spec.layers.front().activation == Activation::exponential;
    return stacked ? std::max(rows, sample) : sample;
}

double tolerance_of(const Spec& spec) {
    if (spec.precision == Precision::fp32) return 5e-5;
    if (spec.layers.empty()) return 3e-3;
    const bool deep = spec.layers.size() > 5;
    const bool wide_or_sine = std::any_of(spec.layers.begin(), spec.layers.end(), [](const Layer& layer) {
        return layer.inputs >= 256 || layer.activation == Activation::sine;
    });
    return deep || wide_or_sine ? 1e-2 : 5e-3;
}

}  // namespace

CheckCase make_check_case(const Spec& spec, std::int64_t rows, std::uint32_t seed) {
    const Recipe recipe{seed};
    CheckCase result;
    result.params.resize(static_cast<std::size_t>(spec.n_params));
    for (std::size_t i = 0; i < result.params.size(); ++i) {
        result.params[i] = recipe.signed_value(Recipe::params_stream, i);
    }
    const std::int64_t sample_rows = calibration_rows(spec, rows);
    calibrate(spec, {make_input(spec, sample_rows, recipe).data(), sample_rows, spec.n_inputs}, result.params);

    result.input = make_input(spec, rows, recipe);
    result.expected = evaluate_exactly(spec, result.params, {result.input.data(), rows, spec.n_inputs}, all_levels);
    result.tolerance = tolerance_of(spec);
    return result;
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
