#include "reference/check_case.hpp"
#include "reference/evaluate.hpp"
#include "reference/safe_rows.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln::detail::reference {
namespace {

/// Among many kinks no row is safe. The share of them that flip grows with the rounding, and their error with its root.
double gradient_tolerance(const Spec& spec, int order = 1) {
    if (spec.precision == Precision::fp32) return spec.layers.empty() ? 5e-5 : 2e-4;
    const double coarse = coarseness(spec);
    if (spec.layers.empty()) return (spec.n_params == 0 ? 3e-3 : 1e-2) * coarse;
    int kinks = 0;
    for (const Layer& layer : spec.layers) kinks += layer.activation.has_kink(order) ? layer.outputs : 0;
    return std::max(kinks * coarse >= 1024 ? 5e-2 * std::sqrt(coarse) : 0, 2 * output_tolerance(spec));
}

/// Dense rows of values in [-1, 1), with zeros on those that are not safe.
std::vector<float> draw_signal(const Spec& spec, const std::vector<bool>& safe, int columns, Recipe recipe,
                               std::uint32_t stream) {
    std::vector<float> signal(safe.size() * columns);
    for (std::size_t i = 0; i < signal.size(); ++i) {
        if (safe[i / columns]) signal[i] = exact_in_model(spec, recipe.signed_value(stream, i));
    }
    return signal;
}

/// The power of two that makes `term` about as large as `other`: in the parameters, or else in the inputs.
float matching_gain(const ExactSecondGradients& term, const ExactSecondGradients& other) {
    const double ratio =
        term.params.empty() ? l2_norm(other.input) / l2_norm(term.input) : l2_norm(other.params) / l2_norm(term.params);
    return std::isnormal(ratio) ? static_cast<float>(std::exp2(std::round(std::log2(ratio)))) : 1;
}

void add_scaled(std::span<const double> terms, double gain, std::span<double> sums) {
    for (std::size_t i = 0; i < terms.size(); ++i) sums[i] += gain * terms[i];
}

bool needs_positive_outputs(LossKind loss) {
    return loss == LossKind::cross_entropy || loss == LossKind::variance;
}

/// A loss that divides by an output magnifies the rounding of those near zero. Smaller sums have less of it.
float output_gain(LossKind loss) {
    if (loss == LossKind::relative_l1) return 0x1p-5F;
    if (loss == LossKind::formula || loss == LossKind::relative_l2 || loss == LossKind::relative_l2_luminance)
        return 0x1p-2F;
    return needs_positive_outputs(loss) ? 0x1p-3F : 1;
}

/// Scales the last layers that give outputs, or the tables of a model with no layers.
void scale_outputs(const Spec& spec, float gain, std::span<float> params) {
    const auto scale = [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t shift = 0; shift < spec.n_params; shift += spec.instance_params) {
            for (float& param : params.subspan(shift + begin, end - begin)) param = exact_in_model(spec, param * gain);
        }
    };
    if (spec.layers.empty()) return scale(0, spec.instance_params);
    for (std::size_t node = 0; node < spec.nodes.size(); ++node) {
        if (spec.mlp(node) == nullptr || std::ranges::count(spec.outputs, node, &Slice::node) == 0) continue;
        const Layer& last = spec.layers_of(node).back();
        scale(last.param_offset, last.param_offset + last.matrix_size());
        if (last.bias) scale(last.bias_offset, last.bias_offset + last.stored_outputs);
    }
}

/// Where every row counts, each unsafe one becomes a copy of a safe one.
void replace_unsafe_rows(SafeRows& rows, int n_inputs) {
    std::size_t source = 0;
    for (std::size_t row = 0; row < rows.safe.size(); ++row) {
        if (rows.safe[row]) continue;
        while (!rows.safe[source]) ++source;
        std::copy_n(&rows.input[source++ * n_inputs], n_inputs, &rows.input[row * n_inputs]);
    }
}

/// About as far from the outputs as those are from zero, on either side. Huber gets errors on both sides of `delta`.
///
/// Three in four lie above. With even odds the rows' gradients would cancel as the batch grows, while the rounding that
/// like rows share would not.
std::vector<float> distant_targets(const Loss& loss, std::span<const double> outputs, Recipe recipe) {
    const double squares = std::inner_product(outputs.begin(), outputs.end(), outputs.begin(), 0.0);
    double distance = squares > 0 ? std::sqrt(squares / static_cast<double>(outputs.size())) : 1;
    if (loss.kind == LossKind::huber) distance = std::clamp<double>(loss.delta, distance / 2, distance * 8);
    std::vector<float> targets;
    for (const double output : outputs) {
        const double offset = recipe.signed_value(Recipe::kSignalStream, targets.size());
        const bool is_above = recipe.bits(Recipe::kSignalStream, targets.size()) % 4 != 0;
        targets.push_back(static_cast<float>(output + distance * (0.5 + std::abs(offset)) * (is_above ? 1 : -1)));
    }
    return targets;
}

/// In proportion to the outputs. Those above and below 1 add to the loss with opposite signs, so the lesser side is
/// weakened, lest they cancel.
std::vector<float> proportional_targets(std::span<const double> outputs, Recipe recipe) {
    double excess = 0;
    for (const double output : outputs) excess += output * (output - 1);
    std::vector<float> targets;
    for (const double output : outputs) {
        const double factor = 0.5 + recipe.unit_value(Recipe::kSignalStream, targets.size());
        targets.push_back(static_cast<float>(output * factor * ((output > 1) == (excess > 0) ? 1 : 0.25)));
    }
    return targets;
}

}  // namespace

GradientCase make_gradient_case(const Spec& spec, std::int64_t rows, std::uint32_t seed) {
    const Recipe recipe{seed};
    GradientCase result;
    result.params = make_params(spec, rows, recipe);
    SafeRows found = find_safe_rows(spec, result.params, rows, seed, {});
    result.input = std::move(found.input);
    result.output_gradient = draw_signal(spec, found.safe, spec.n_outputs, recipe, Recipe::kSignalStream);
    result.expected = backward_exactly(spec, result.params,
                                       {.input = {result.input.data(), rows, spec.n_inputs},
                                        .signal = {result.output_gradient.data(), rows, spec.n_outputs}});
    result.tolerance = gradient_tolerance(spec);
    return result;
}

NormalCase make_normal_case(const Spec& spec, std::int64_t rows, std::uint32_t seed, int output_column) {
    NormalCase result;
    result.params = make_params(spec, rows, {seed});
    SafeRows found = find_safe_rows(spec, result.params, rows, seed, {});
    replace_unsafe_rows(found, spec.n_inputs);
    result.input = std::move(found.input);
    std::vector<float> chosen(spec.n_outputs);
    chosen.at(output_column) = 1;
    const Batch batch{.input = {result.input.data(), rows, spec.n_inputs},
                      .signal = {chosen.data(), DType::fp32, rows, spec.n_outputs, 0, 1}};
    result.output = evaluate_exactly(spec, result.params, batch.input, batch.max_level);
    result.input_gradient = backward_exactly(spec, result.params, batch).input;
    result.tolerance = gradient_tolerance(spec);
    return result;
}

SecondCase make_second_case(const Spec& spec, std::int64_t rows, std::uint32_t seed) {
    const Recipe recipe{seed};
    SecondCase result;
    result.params = make_params(spec, rows, recipe);
    SafeRows found = find_safe_rows(spec, result.params, rows, seed, {.order = 2});
    result.input = std::move(found.input);
    result.output_gradient = draw_signal(spec, found.safe, spec.n_outputs, recipe, Recipe::kSignalStream);
    result.direction = draw_signal(spec, found.safe, spec.n_inputs, recipe, Recipe::kDirectionStream);
    result.first_order = draw_signal(spec, found.safe, spec.n_outputs, recipe, Recipe::kFirstOrderStream);

    SecondBatch batch{.input = {result.input.data(), rows, spec.n_inputs},
                      .output_gradient = {result.output_gradient.data(), rows, spec.n_outputs},
                      .direction = {result.direction.data(), rows, spec.n_inputs}};
    result.expected = backward_backward_exactly(spec, result.params, batch);
    constexpr float kZero = 0;
    batch.direction = {&kZero, DType::fp32, rows, spec.n_inputs, 0, 0};
    batch.first_order = {result.first_order.data(), rows, spec.n_outputs};
    const ExactSecondGradients first = backward_backward_exactly(spec, result.params, batch);

    const float gain = matching_gain(first, result.expected);
    for (float& value : result.first_order) value *= gain;
    result.expected_with_first_order = result.expected;
    add_scaled(first.params, gain, result.expected_with_first_order.params);
    add_scaled(first.input, gain, result.expected_with_first_order.input);
    // The tangents are one more pass through the model, with an error like that of the outputs.
    result.tolerance = gradient_tolerance(spec, 2) + output_tolerance(spec);
    return result;
}

std::optional<LossCase> make_loss_case(const Spec& spec, std::int64_t rows, std::uint32_t seed) {
    const Recipe recipe{seed};
    const bool positive = needs_positive_outputs(spec.loss.kind);
    LossCase result;
    result.params = make_params(spec, rows, recipe);
    scale_outputs(spec, output_gain(spec.loss.kind), result.params);
    SafeRows found = find_safe_rows(spec, result.params, rows, seed, {.positive = positive});
    if (positive && found.safety < 0.25) return std::nullopt;
    replace_unsafe_rows(found, spec.n_inputs);
    result.input = std::move(found.input);

    Batch batch{.input = {result.input.data(), rows, spec.n_inputs}, .with_loss = true};
    const std::vector<double> outputs = evaluate_exactly(spec, result.params, batch.input, batch.max_level);
    result.target = positive ? proportional_targets(outputs, recipe) : distant_targets(spec.loss, outputs, recipe);
    batch.signal = {result.target.data(), rows, spec.n_outputs};
    result.expected = backward_exactly(spec, result.params, batch);
    if (spec.loss.formula && !std::isfinite(result.expected.loss)) {
        // It may take the logarithm or the root of a target.
        std::ranges::transform(outputs, result.target.begin(),
                               [](double output) { return static_cast<float>(2 * std::abs(output) + 1); });
        result.expected = backward_exactly(spec, result.params, batch);
        if (!std::isfinite(result.expected.loss)) return std::nullopt;
    }
    // The outputs' own error now enters the gradients too.
    result.tolerance = gradient_tolerance(spec) + output_tolerance(spec);
    // A kink that flips does not move the loss. In fp32, the rounding of its sum counts too.
    result.loss_tolerance = spec.precision == Precision::fp32 ? result.tolerance : output_tolerance(spec);
    return result;
}

}  // namespace kiln::detail::reference
