#include "reference/safe_rows.hpp"

#include "reference/block.hpp"
#include "reference/check_case.hpp"

#include <cmath>
#include <numeric>

namespace kiln::detail::reference {
namespace {

/// The typical relative error of one rounding to fp16.
constexpr double kHalfRounding = 2.5e-4;
constexpr double kFloatRounding = 3e-8;

// How many times its expected error a value must be from zero.
constexpr double kKinkDistance = 5;
constexpr double kPositiveDistance = 200;

constexpr double kLargestJump = 0.05;  ///< Of a slope, as a share of it.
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

/// Follows the variance that rounding adds through one row, and compares each value with it.
class RowSafety {
public:
    RowSafety(const ForwardPass& pass, std::span<const double> mean_squares, Block<float>& block, int place,
              Demands demands)
        : model_(pass.model),
          mean_squares_(mean_squares),
          block_(block),
          place_(place),
          order_(demands.order),
          rounding_(kHalfRounding * coarseness(model_)),
          of_nodes_(model_.nodes.size()) {
        for (const Step& step : pass.steps) of_nodes_[step.node] = through_layers(step, through_encoding(step));
        if (!demands.positive) return;
        const std::vector<double> variances = variances_of(model_.outputs);
        const std::span<const float> outputs = block.outputs(place);
        for (std::size_t col = 0; col < outputs.size(); ++col)
            require(outputs[col], std::max(kPositiveDistance * std::sqrt(variances[col]), kSmallestPositive));
    }

    [[nodiscard]] double value() const { return safety_; }

private:
    void require(double value, double needed) {
        if (!(value >= needed * safety_)) safety_ = value > 0 ? value / needed : 0;
    }

    [[nodiscard]] std::vector<double> variances_of(const Slices& slices) const {
        std::vector<double> variances;
        for (const Slice& slice : slices) {
            for (int col = slice.first; col < slice.first + slice.count; ++col)
                variances.push_back(model_.nodes[slice.node].is_input() ? 0 : of_nodes_[slice.node][col]);
        }
        return variances;
    }

    /// An input that other nodes worked out is uncertain. The features' slopes must not jump within its reach.
    std::vector<double> through_encoding(const Step& step) {
        std::vector<double> variances;
        // A formula's value stays in fp32 until a network takes it, and a whole number is exact.
        const bool stays_wide = step.layers.empty() && std::holds_alternative<FormulaNode>(step.encoding.kind);
        for (const Column<float>& feature : block_.of(step).features()) {
            const float value = feature[place_];
            const double rounding = !stays_wide ? rounding_ : value == std::floor(value) ? 0 : kFloatRounding;
            variances.push_back(square(2 * rounding * value));  // It may take several roundings.
        }
        const std::vector<double> of_inputs = variances_of(step.inputs);
        if (const auto* identity = std::get_if<Identity>(&step.encoding.kind)) {
            for (std::size_t i = 0; i < of_inputs.size(); ++i) variances[i] += square(identity->scale) * of_inputs[i];
            return variances;
        }
        for (std::size_t i = 0; i < of_inputs.size(); ++i) {
            if (of_inputs[i] == 0) continue;
            const std::vector<Dual<double>> below = moved_features(step, i, std::sqrt(of_inputs[i]), -kKinkDistance);
            const std::vector<Dual<double>> above = moved_features(step, i, std::sqrt(of_inputs[i]), kKinkDistance);
            double jump = 0;
            double size = 0;
            for (std::size_t col = 0; col < variances.size(); ++col) {
                jump += square(above[col].tangent - below[col].tangent);
                size += square(above[col].tangent) + square(below[col].tangent);
                variances[col] += square(above[col].tangent);
                require(kLargestValue, std::abs(above[col].value));
            }
            require(kLargestJump * coarseness(model_) * std::sqrt(size), std::sqrt(jump));
        }
        return variances;
    }

    /// With one input so many deviations away, and their tangents for one deviation.
    std::vector<Dual<double>> moved_features(const Step& step, std::size_t input, double deviation, double distance) {
        Sample sample = block_.sample(step, place_);
        std::vector<Coordinate> moved(sample.inputs.begin(), sample.inputs.end());
        moved[input] = {moved[input].value + distance * deviation, deviation};
        sample.inputs = moved;
        std::vector<Dual<double>> features(step.encoding.width);
        encode(step.encoding, sample, features.data());
        return features;
    }

    /// A formula may have its kinks anywhere, so its slope is compared at both ends of the sum's reach.
    void keep_from_kink(const Activation& activation, double sum, double reach) {
        if (!activation.formula) return require(std::abs(sum), reach);
        const double ends[] = {sum - reach, sum + reach};
        double slopes[] = {1, 1};
        activation.multiply_by_slope<double>(ends, slopes);
        require(kLargestJump * coarseness(model_) * activation.typical_slope(), std::abs(slopes[1] - slopes[0]));
    }

    std::vector<double> through_layers(const Step& step, std::vector<double> variances) {
        const StepValues<float>& values = block_.of(step);
        const double features_variance = std::accumulate(variances.begin(), variances.end(), 0.0);
        for (const Layer& layer : step.layers) {
            double variance =
                std::accumulate(variances.begin(), variances.end(), layer.skip_inputs > 0 ? features_variance : 0);
            if (model_.accumulate == Accumulate::fp16) {  // A partial sum is rounded after every 16 terms.
                for (const Column<float>& input : values.input_of(layer))
                    variance += square(rounding_ * input[place_]) * layer.inputs / 32;
            }
            variance *= mean_squares_[&layer - model_.layers.data()];
            variances.clear();
            const bool has_kink = layer.activation.has_kink(order_);
            for (int neuron = 0; neuron < layer.outputs; ++neuron) {
                const float sum = values.sums_of(layer)[neuron][place_];
                const float value = values.output_of(layer)[neuron][place_];
                if (has_kink) keep_from_kink(layer.activation, sum, kKinkDistance * std::sqrt(variance));
                require(kLargestValue, std::abs(value));
                float slope = 1;
                layer.activation.multiply_by_slope<float>({&sum, 1}, {&slope, 1});
                variances.push_back(square(slope) * variance + square(rounding_ * value));
            }
        }
        return variances;
    }

    const ModelGraph& model_;
    std::span<const double> mean_squares_;
    Block<float>& block_;
    int place_;
    int order_;
    double rounding_;
    std::vector<std::vector<double>> of_nodes_;
    double safety_ = 1;
};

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
        evaluate_rows<float>(
            pass,
            [&](Block<float>& block, int place, std::int64_t i) {
                const double safety = RowSafety(pass, mean_squares, block, place, demands).value();
                if (safety <= safeties[unsafe[i]]) return;
                safeties[unsafe[i]] = safety;
                std::copy_n(&drawn[i * spec.n_inputs], spec.n_inputs, &result.input[unsafe[i] * spec.n_inputs]);
            },
            [](std::int64_t, float) {});
        std::erase_if(unsafe, [&](std::int64_t row) { return safeties[row] >= 1; });
    }

    std::vector<double> sorted = safeties;
    std::sort(sorted.begin(), sorted.end());
    result.safety = sorted.empty() ? 1 : sorted[sorted.size() / 2];
    for (std::int64_t row = 0; row < rows; ++row) result.safe[row] = safeties[row] >= result.safety;
    return result;
}

}  // namespace kiln::detail::reference
