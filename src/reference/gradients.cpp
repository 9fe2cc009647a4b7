#include "reference/gradients.hpp"

#include "reference/backward_pass.hpp"
#include "reference/loss.hpp"

namespace kiln::detail::reference {
namespace {

/// Fills one row's output gradients, and returns its loss.
template <class T>
double start_row(const Loss& loss, const Batch& batch, std::int64_t row, std::span<const T> outputs, std::span<T> dy) {
    for (int col = 0; col < std::ssize(dy); ++col) dy[col] = load(batch.signal, row, col);
    if (!batch.with_loss) return 0;
    const T weight = batch.row_weights != nullptr ? batch.row_weights[row] : 1;
    if (weight == 0) {
        std::ranges::fill(dy, T(0));
        return 0;
    }

    const std::vector<LossTerm<T>> of_formula =
        loss.formula ? formula_terms<T>(loss, outputs, dy) : std::vector<LossTerm<T>>();
    double sum = 0;
    for (int col = 0; col < std::ssize(dy); ++col) {
        const T pdf = batch.pdf.data != nullptr ? load(batch.pdf, row, col) : 1;
        const LossTerm<T> term = loss.formula ? of_formula[col] : loss_term<T>(loss, outputs, col, dy[col], pdf);
        const T divisor = pdf * static_cast<T>(batch.input.rows) * static_cast<T>(dy.size());
        sum += weight * term.value / divisor;
        dy[col] = weight * term.gradient / divisor;
    }
    return sum;
}

template <class T, class Emit>
double run_batch(const Spec& spec, std::span<const float> params, const Batch& batch, std::span<T> gradients,
                 bool to_inputs, const Emit& emit) {
    const auto start = [&](std::int64_t row, std::span<const T> outputs, std::span<T> dy) {
        return start_row(spec.loss, batch, row, outputs, dy);
    };
    ForwardPass pass{spec, params, batch.input, batch.max_level, batch.row_max_level, batch.level_weights};
    if constexpr (std::is_same_v<T, float>) pass.keep_to_model_range();
    return run_backward<T>(pass, batch.row_weights, start, gradients, to_inputs, emit, [](std::int64_t, float) {});
}

}  // namespace

ExactGradients backward_exactly(const Spec& spec, std::span<const float> params, const Batch& batch) {
    ExactGradients result{0, std::vector<double>(spec.n_params), std::vector<double>(batch.input.rows * spec.n_inputs)};
    result.loss =
        run_batch<double>(spec, params, batch, result.params, true,
                          [&](std::int64_t row, int col, double dx) { result.input[row * spec.n_inputs + col] = dx; });
    return result;
}

double backward(const Spec& spec, std::span<const float> params, const Batch& batch, std::span<float> gradients,
                const View& input_gradient) {
    return run_batch<float>(spec, params, batch, gradients, input_gradient.data != nullptr,
                            [&](std::int64_t row, int col, float dx) { store(input_gradient, row, col, dx); });
}

}  // namespace kiln::detail::reference
