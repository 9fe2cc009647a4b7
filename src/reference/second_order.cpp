// Move the inputs along `direction` and the output gradient along `first_order`. The rate at which the results of a
// backward pass then change is the gradient that is wanted, so this is that pass on dual numbers.
#include "reference/second_order.hpp"

#include "reference/backward_pass.hpp"

namespace kiln::detail::reference {
namespace {

/// Both callbacks take `(row, col, value)`, from several threads.
template <class R, class EmitInput, class EmitTangent>
void run_batch(const Spec& spec, std::span<const float> params, const SecondBatch& batch, std::span<R> gradients,
               bool to_inputs, const EmitInput& emit_input, const EmitTangent& emit_tangent) {
    const auto start = [&](std::int64_t row, std::span<const Dual<R>> outputs, std::span<Dual<R>> dy) {
        for (int col = 0; col < spec.n_outputs; ++col) {
            emit_tangent(row, col, outputs[col].tangent);
            dy[col] = load(batch.output_gradient, row, col);
            if (batch.first_order.data != nullptr) dy[col].tangent = load(batch.first_order, row, col);
        }
        return 0.0;
    };
    ForwardPass pass{spec,           params, batch.input, batch.max_level, batch.row_max_level, batch.level_weights,
                     batch.direction};
    if constexpr (std::is_same_v<R, float>) pass.keep_to_model_range();
    run_backward<Dual<R>>(pass, nullptr, start, gradients, to_inputs, emit_input, [&](std::int64_t row, float value) {
        for (int col = 0; col < spec.n_outputs; ++col) emit_tangent(row, col, value);
    });
}

}  // namespace

ExactSecondGradients backward_backward_exactly(const Spec& spec, std::span<const float> params,
                                               const SecondBatch& batch) {
    ExactSecondGradients result{std::vector<double>(spec.n_params),
                                std::vector<double>(batch.input.rows * spec.n_inputs),
                                std::vector<double>(batch.input.rows * spec.n_outputs)};
    run_batch<double>(
        spec, params, batch, result.params, true,
        [&](std::int64_t row, int col, double dx) { result.input[row * spec.n_inputs + col] = dx; },
        [&](std::int64_t row, int col, double tangent) {
            result.output_tangent[row * spec.n_outputs + col] = tangent;
        });
    return result;
}

void backward_backward(const Spec& spec, std::span<const float> params, const SecondBatch& batch,
                       std::span<float> gradients, const View& input_gradient, const View& output_tangent) {
    run_batch<float>(
        spec, params, batch, gradients, input_gradient.data != nullptr,
        [&](std::int64_t row, int col, float dx) { store(input_gradient, row, col, dx); },
        [&](std::int64_t row, int col, float tangent) {
            if (output_tangent.data != nullptr) store(output_tangent, row, col, tangent);
        });
}

}  // namespace kiln::detail::reference
