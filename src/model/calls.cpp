#include "model/calls.hpp"

#include "base/fail.hpp"
#include "model/views.hpp"
#include "reference/evaluate.hpp"
#include "reference/gradients.hpp"
#include "reference/second_order.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::detail {
namespace {

Call open_call(const Spec& spec, const ConstView& input, const auto& options) {
    check_input(spec, input);
    check_max_level(options.max_level);
    Call call{.input = input, .stream = options.stream};
    call.common.max_level = options.max_level;
    call.common.row_max_level = options.row_max_level;
    return call;
}

/// Takes from the options where the gradients go.
void aim_gradients(ModelState& model, Call& call, const auto& options) {
    if (is_given(options.input_gradient))
        check_written(options.input_gradient, "input gradient", call.input.rows, model.spec.n_inputs);
    check_flat(options.param_gradients, "parameter gradients");
    call.input_gradient = options.input_gradient;
    if (options.gradients == Gradients::skip) return;
    if (!model.untrainable_start.empty())
        fail(ErrorKind::config, "cannot train a new model of this config: {}", model.untrainable_start);
    call.common.gradients =
        options.param_gradients != nullptr ? options.param_gradients : model.gradients(call.stream).data();
    if (options.gradients == Gradients::overwrite) call.clear = {call.common.gradients, model.spec.n_params};
}

/// On the cpu device: clears what the call says, and returns the gradients to add to.
std::span<float> open_gradients(const Spec& spec, const Call& call) {
    std::fill_n(call.clear.gradients, call.clear.count, 0.0F);
    return {call.common.gradients, call.common.gradients != nullptr ? static_cast<std::size_t>(spec.n_params) : 0};
}

void differentiate_on_cpu(const ModelState& model, const GradientCall& request, const Call& call) {
    const Spec& spec = model.spec;
    const std::span<float> sums = open_gradients(spec, call);
    std::optional<Spec> edited;
    if (request.record != nullptr && request.huber_delta != spec.loss.delta)
        edited.emplace(spec).loss.delta = request.huber_delta;
    const double loss = reference::backward(edited ? *edited : spec, model.params.span(),
                                            {.input = call.input,
                                             .signal = call.signal,
                                             .with_loss = request.record != nullptr,
                                             .pdf = call.pdf,
                                             .max_level = call.common.max_level,
                                             .row_max_level = call.common.row_max_level},
                                            sums, request.options.input_gradient);
    if (request.record == nullptr) return;
    // As on a GPU, a loss that is not finite spoils the gradients, where a later, separate optimizer step will see it.
    if (!std::isfinite(loss) && !sums.empty()) sums[0] = std::numeric_limits<float>::quiet_NaN();
    const bool finite = std::isfinite(loss) && std::ranges::all_of(sums, [](float sum) { return std::isfinite(sum); });
    *request.record = {loss, finite ? 0U : 1U};
}

}  // namespace

void check_max_level(float max_level) {
    if (std::isnan(max_level)) fail(ErrorKind::argument, "max_level is NaN; expected a fraction of the levels");
}

void evaluate(ModelState& model, const ConstView& input, const View& output, const InferOptions& options,
              bool averaged) {
    Call call = open_call(model.spec, input, options);
    check_written(output, "output", input.rows, model.spec.n_outputs);
    call.output = output;
    if (output.rows == 0 || output.cols == 0) return;
    if (model.processor != nullptr) return model.run(Operation::inference, averaged, call, options.workspace);
    reference::evaluate(model.spec, model.weights(averaged).span(), input, output, options.max_level,
                        options.row_max_level);
}

void evaluate_with_gradient(ModelState& model, const ConstView& input, const View& output, const View& input_gradient,
                            const InputGradientOptions& options) {
    const Spec& spec = model.spec;
    Call call = open_call(spec, input, options);
    check_written(output, "output", input.rows, spec.n_outputs);
    check_written(input_gradient, "input gradient", input.rows, spec.n_inputs);
    if (options.output_column < 0 || options.output_column >= spec.n_outputs) {
        fail(ErrorKind::argument, "output_column is {}, but the model has {} outputs", options.output_column,
             spec.n_outputs);
    }
    if (input.rows == 0) return;
    call.output = output;
    call.input_gradient = input_gradient;
    call.signal = model.unit_gradient(input.rows, options.output_column, options.stream);
    if (model.processor != nullptr) return model.run(Operation::training, true, call, options.workspace);
    const std::span<const float> weights = model.weights(true).span();
    reference::evaluate(spec, weights, input, output, options.max_level, options.row_max_level);
    reference::backward(
        spec, weights,
        {.input = input, .signal = call.signal, .max_level = options.max_level, .row_max_level = options.row_max_level},
        {}, input_gradient);
}

void differentiate(ModelState& model, const GradientCall& request) {
    const Spec& spec = model.spec;
    const std::int64_t rows = request.input.rows;
    const bool with_loss = request.record != nullptr;
    Call call = open_call(spec, request.input, request.options);
    check_read(request.signal, with_loss ? "target" : "output gradient", rows, spec.n_outputs);
    if (is_given(request.pdf)) check_read(request.pdf, "pdf", rows, spec.n_outputs);
    aim_gradients(model, call, request.options);
    call.signal = request.signal;
    call.pdf = request.pdf;
    if (model.processor == nullptr) return differentiate_on_cpu(model, request, call);

    call.common.record = request.record;
    call.common.with_loss = with_loss;
    call.common.huber_delta = request.huber_delta;
    if (with_loss)
        call.common.weight = static_cast<float>(1 / std::max(1.0, static_cast<double>(rows) * spec.n_outputs));
    model.run(Operation::training, false, call, request.options.workspace);
}

void differentiate_twice(ModelState& model, const ConstView& input, const ConstView& output_gradient,
                         const ConstView& direction, const BackwardBackwardOptions& options) {
    const Spec& spec = model.spec;
    Call call = open_call(spec, input, options);
    check_read(output_gradient, "output gradient", input.rows, spec.n_outputs);
    check_read(direction, "direction", input.rows, spec.n_inputs);
    if (is_given(options.first_order))
        check_read(options.first_order, "first-order gradient", input.rows, spec.n_outputs);
    if (is_given(options.output_tangent))
        check_written(options.output_tangent, "output tangent", input.rows, spec.n_outputs);
    aim_gradients(model, call, options);
    call.signal = output_gradient;
    call.direction = direction;
    call.first_order = options.first_order;
    call.output = options.output_tangent;
    if (model.processor != nullptr) return model.run(Operation::second_order, false, call, options.workspace);
    reference::backward_backward(
        spec, model.params.span(),
        {input, output_gradient, direction, options.first_order, options.max_level, options.row_max_level},
        open_gradients(spec, call), options.input_gradient, options.output_tangent);
}

}  // namespace kiln::detail
