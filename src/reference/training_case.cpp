#include "reference/activation.hpp"
#include "reference/check_case.hpp"
#include "reference/evaluate.hpp"
#include "reference/half.hpp"
#include "reference/safe_rows.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln::detail::reference {
namespace {

double gradient_tolerance(const Spec& spec) {
    if (spec.precision == Precision::fp32) return spec.layers.empty() ? 5e-5 : 2e-4;
    if (spec.layers.empty()) return spec.n_params == 0 ? 3e-3 : 1e-2;
    int kinks = 0;
    for (const Layer& layer : spec.layers) kinks += has_kink(layer.activation) ? layer.outputs : 0;
    return kinks >= 1024 ? 5e-2 : 2 * output_tolerance(spec);
}

bool needs_positive_outputs(LossKind loss) {
    return loss == LossKind::cross_entropy || loss == LossKind::variance;
}

/// A loss that divides by an output magnifies the rounding of those near zero. Smaller sums have less of it.
float output_gain(LossKind loss) {
    if (loss == LossKind::relative_l1) return 0x1p-5F;
    if (loss == LossKind::relative_l2 || loss == LossKind::relative_l2_luminance) return 0x1p-2F;
    return needs_positive_outputs(loss) ? 0x1p-3F : 1;
}

/// Scales the last matrix, or the tables of an encoding alone.
void scale_outputs(const Spec& spec, float gain, std::span<float> params) {
    if (!spec.layers.empty()) params = params.first(n_matrix_params(spec)).subspan(spec.layers.back().param_offset);
    for (float& param : params) param = from_half(to_half(param * gain));
}

/// A loss counts every row, so each unsafe one becomes a copy of a safe one.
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
        const double offset = recipe.signed_value(Recipe::signal_stream, targets.size());
        const bool is_above = recipe.bits(Recipe::signal_stream, targets.size()) % 4 != 0;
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
        const double factor = 0.5 + recipe.unit_value(Recipe::signal_stream, targets.size());
        targets.push_back(static_cast<float>(output * factor * ((output > 1) == (excess > 0) ? 1 : 0.25)));
    }
    return targets;
}

}  // namespace

GradientCase make_gradient_case(const Spec& spec, std::int64_t rows, std::uint32_t seed) {
    const Recipe recipe{seed};
    GradientCase result;
    result.params = make_params(spec, rows, recipe);
    SafeRows found = find_safe_rows(spec, result.params, rows, seed, false);
    result.input = std::move(found.input);
    for (std::int64_t i = 0; i < rows * spec.n_outputs; ++i) {
        result.output_gradient.push_back(found.safe[i / spec.n_outputs] ? recipe.signed_value(Recipe::signal_stream, i)
                                                                        : 0);
    }
    result.expected = backward_exactly(spec, result.params,
                                       {.input = {result.input.data(), rows, spec.n_inputs},
                                        .signal = {result.output_gradient.data(), rows, spec.n_outputs}});
    result.tolerance = gradient_tolerance(spec);
    return result;
}

std::optional<LossCase> make_loss_case(const Spec& spec, std::int64_t rows, std::uint32_t seed) {
    const Recipe recipe{seed};
    const bool positive = needs_positive_outputs(spec.loss.kind);
    LossCase result;
    result.params = make_params(spec, rows, recipe);
    scale_outputs(spec, output_gain(spec.loss.kind), result.params);
    SafeRows found = find_safe_rows(spec, result.params, rows, seed, positive);
    if (positive && found.safety < 0.25) return std::nullopt;
    replace_unsafe_rows(found, spec.n_inputs);
    result.input = std::move(found.input);

    Batch batch{.input = {result.input.data(), rows, spec.n_inputs}, .with_loss = true};
    const std::vector<double> outputs = evaluate_exactly(spec, result.params, batch.input, batch.max_level);
    result.target = positive ? proportional_targets(outputs, recipe) : distant_targets(spec.loss, outputs, recipe);
    batch.signal = {result.target.data(), rows, spec.n_outputs};
    result.expected = backward_exactly(spec, result.params, batch);
    // The outputs' own error now enters the gradients too.
    result.tolerance = gradient_tolerance(spec) + output_tolerance(spec);
    return result;
}

}  // namespace kiln::detail::reference
