#include "api/calls.hpp"

#include "base/fail.hpp"
#include "runtime/views.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::detail {
namespace {

Call open_call(const Spec& spec, const ConstView& input, const auto& options) {
    check_input(spec, input);
    check_max_level(options.max_level);
    Call call{.input = input, .stream = options.stream, .workspace = options.workspace};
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
        options.param_gradients != nullptr ? options.param_gradients : model.parameters.gradients(call.stream).data();
    if (options.gradients == Gradients::overwrite) call.clear = {call.common.gradients, model.spec.n_params};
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
    if (output.rows != 0 && output.cols != 0) model.executor->infer(call, averaged);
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
    model.executor->infer_with_gradient(call, options.output_column);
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
    call.common.record = request.record;
    call.common.with_loss = with_loss;
    call.common.huber_delta = request.huber_delta;
    if (with_loss)
        call.common.weight = static_cast<float>(1 / std::max(1.0, static_cast<double>(rows) * spec.n_outputs));
    model.executor->backward(call);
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
    model.executor->backward_backward(call);
}

}  // namespace kiln::detail
