#include "reference/safe_rows.hpp"

#include "reference/block.hpp"
#include "reference/check_case.hpp"

#include <cmath>
#include <numeric>

namespace kiln::detail::reference {
namespace {

/// The typical relative error of one rounding to fp16.
constexpr double kHalfRounding = 2.5e-4;

// How many times its expected error a value must be from zero.
constexpr double kKinkDistance = 5;
constexpr double kPositiveDistance = 200;

constexpr double kSmallestPositive = 1e-3;
constexpr double kLargestValue = 64;  ///< Stacked exponentials can blow up a row that they were not scaled on.

double square(double x) {
    return x * x;
}

std::vector<double> mean_square_weights(const Spec& spec, std::span<const float> params) {
    std::vector<double> means;
    for (const Layer& layer : spec.layers) {
        const auto weights = params.subspan(layer.param_offset, static_cast<std::size_t>(layer.outputs) * layer.inputs);
        means.push_back(std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0) /
                        double(weights.size()));
    }
    return means;
}

/// Follows the variance that rounding adds through the layers of one row, and compares each value with it.
double row_safety(const Spec& spec, std::span<const double> mean_squares, const Block<float>& block, int place,
                  Demands demands) {
    const double rounding = kHalfRounding * coarseness(spec);
    double safety = 1;
    const auto require = [&](double value, double needed) {
        if (!(value >= needed * safety)) safety = value > 0 ? value / needed : 0;
    };
    std::vector<double> variances;
    for (const Column<float>& feature : block.features()) {
        variances.push_back(square(2 * rounding * feature[place]));  // It may take several roundings.
    }
    const double features_variance = std::accumulate(variances.begin(), variances.end(), 0.0);

    for (std::size_t i = 0; i < spec.layers.size(); ++i) {
        const Layer& layer = spec.layers[i];
        double variance =
            std::accumulate(variances.begin(), variances.end(), layer.skip_inputs > 0 ? features_variance : 0);
        if (spec.accumulate == Accumulate::fp16) {  // A partial sum is rounded after every 16 terms.
            for (const Column<float>& input : block.input_of(i))
                variance += square(rounding * input[place]) * layer.inputs / 32;
        }
        variance *= mean_squares[i];
        variances.clear();
        for (int neuron = 0; neuron < layer.outputs; ++neuron) {
            const float sum = block.sums_of(i)[neuron][place];
            const float value = block.output_of(i)[neuron][place];
            if (has_kink(layer.activation, demands.order)) require(std::abs(sum), kKinkDistance * std::sqrt(variance));
            require(kLargestValue, std::abs(value));
            float slope = 1;
            multiply_by_slope<float>(layer, {&sum, 1}, {&slope, 1});
            variances.push_back(square(slope) * variance + square(rounding * value));
        }
    }
    for (int col = 0; demands.positive && col < spec.n_outputs; ++col) {
        require(block.output()[col][place], std::max(kPositiveDistance * std::sqrt(variances[col]), kSmallestPositive));
    }
    return safety;
}

/// Fewer where one pass is already slow.
int count_attempts(const Spec& spec, std::int64_t rows) {
    const double products = static_cast<double>(rows) * static_cast<double>(n_matrix_params(spec));
    return static_cast<int>(std::clamp(4e9 / (products + 1), 4.0, 32.0));
}

}  // namespace

SafeRows find_safe_rows(const Spec& spec, std::span<const float> params, std::int64_t rows, std::uint32_t seed,
                        Demands demands) {
    const std::vector<double> mean_squares = mean_square_weights(spec, params);
    SafeRows result{std::vector<float>(rows * spec.n_inputs), std::vector<bool>(rows)};
    std::vector<double> safeties(rows, -1);
    std::vector<std::int64_t> unsafe(rows);
    std::iota(unsafe.begin(), unsafe.end(), 0);
    for (int attempt = 0; attempt < count_attempts(spec, rows) && !unsafe.empty(); ++attempt) {
        const std::vector<float> drawn = make_input(spec, std::ssize(unsafe), {seed + 1009U * attempt});
        const ForwardPass pass{spec, params, {drawn.data(), unsafe.size(), spec.n_inputs}};
        evaluate_rows<float>(pass, [&](const Block<float>& block, int place, std::int64_t i) {
            const double safety = row_safety(spec, mean_squares, block, place, demands);
            if (safety <= safeties[unsafe[i]]) return;
            safeties[unsafe[i]] = safety;
            std::copy_n(&drawn[i * spec.n_inputs], spec.n_inputs, &result.input[unsafe[i] * spec.n_inputs]);
        });
        std::erase_if(unsafe, [&](std::int64_t row) { return safeties[row] >= 1; });
    }

    std::vector<double> sorted = safeties;
    std::sort(sorted.begin(), sorted.end());
    result.safety = sorted.empty() ? 1 : sorted[sorted.size() / 2];
    for (std::int64_t row = 0; row < rows; ++row) result.safe[row] = safeties[row] >= result.safety;
    return result;
}

}  // namespace kiln::detail::reference
