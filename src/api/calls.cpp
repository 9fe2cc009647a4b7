#include "api/calls.hpp"

#include "api/call_views.hpp"
#include "base/fail.hpp"
#include "runtime/views.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::detail {
namespace {

/// A 16-bit view would round a large index to another one.
void check_index_types(const ModelState& model, const ConstViews& input) {
    const auto check = [](const Port& port, DType type) {
        if (type == DType::fp32) return;
        const int most = type == DType::fp16 ? 2049 : 257;
        if (const int count = std::ranges::max(port.n_indices); count > most) {
            fail(ErrorKind::argument,
                 "the input {} holds indices up to {}, which {} cannot tell apart; give it an fp32 view", port.name,
                 count - 1, type == DType::fp16 ? "fp16" : "bf16");
        }
    };
    for (const Port& port : model.inputs) {
        if (input.named.empty()) check(port, input.type);
        for (const auto& [name, view] : input.named) {
            if (name == port.name) check(port, view.type);
        }
    }
}

Call open_call(const ModelState& model, const ConstViews& input, const auto& options) {
    const auto is_short = [](const NamedConstView& named) { return named.view.type != DType::fp32; };
    if (model.reads_integers &&
        (input.named.empty() ? input.type != DType::fp32 : std::ranges::any_of(input.named, is_short)))
        fail(ErrorKind::argument, "fixed_point_pos reads 32 bits an input, so the input must be an fp32 view");
    check_index_types(model, input);
    check_max_level(options.max_level);
    Call call{.stream = options.stream, .workspace = options.workspace};
    call.common.max_level = options.max_level;
    call.common.row_max_level = options.row_max_level;
    call.common.level_weights = checked_level_weights(model.spec, options.level_weights);
    call.common.row_count = options.row_count;
    return call;
}

/// Takes from the options where the gradients go.
void aim_gradients(ModelState& model, Call& call, CallViews& views, const auto& options) {
    if (is_given(options.input_gradient))
        views.like_inputs(Role::input_gradient, "input gradient", options.input_gradient);
    check_flat(options.param_gradients, "parameter gradients");
    if (options.gradients == Gradients::skip) return;
    if (!model.untrainable_start.empty())
        fail(ErrorKind::config, "cannot train a new model of this config: {}", model.untrainable_start);
    call.common.gradients =
        options.param_gradients != nullptr ? options.param_gradients : model.parameters.gradients(call.stream).data();
    if (options.gradients == Gradients::overwrite) call.clear = {call.common.gradients, model.spec.n_params};
    if (options.param_gradients != nullptr) return;
    call.common.marks = model.parameters.marks();
    if (call.clear.count != 0) call.clear.marks = call.common.marks;
    call.has_rows = model.parameters.has_rows();
    if (call.clear.count != 0 && call.has_rows != nullptr) {
        call.clear.has_rows = call.has_rows;
        call.clear.n_instances = model.spec.n_instances;
    }
    call.clear.outputs = model.parameters.gradient_outputs();
    call.clear.added_outputs = call.outputs;
}

}  // namespace

void check_max_level(float max_level) {
    if (std::isnan(max_level)) fail(ErrorKind::argument, "max_level is NaN; expected a fraction of the levels");
}

const float* checked_level_weights(const Spec& spec, std::span<const float> weights) {
    if (weights.empty()) return nullptr;
    if (std::ssize(weights) != spec.n_level_weights)
        fail(ErrorKind::argument, "the model's grids have {} levels, but there are {} level weights",
             spec.n_level_weights, weights.size());
    return weights.data();
}

void evaluate(ModelState& model, const ConstViews& input, const Views& output, const InferOptions& options,
              bool averaged) {
    Call call = open_call(model, input, options);
    CallViews views(model.spec, input, output, call);
    views.like_outputs(Role::output, "output", output);
    if (call.rows() != 0 && views.n_outputs() != 0) model.executor->infer(call, averaged);
}

void evaluate_with_gradient(ModelState& model, const ConstViews& input, const Views& output,
                            const Views& input_gradient, const InputGradientOptions& options) {
    Call call = open_call(model, input, options);
    CallViews views(model.spec, input, output, call);
    views.like_outputs(Role::output, "output", output);
    views.like_inputs(Role::input_gradient, "input gradient", input_gradient);
    if (options.output_column < 0 || options.output_column >= views.n_outputs()) {
        fail(ErrorKind::argument, "output_column is {}, but the model has {} outputs", options.output_column,
             views.n_outputs());
    }
    if (call.rows() == 0) return;
    model.executor->infer_with_gradient(call, options.output_column);
}

void differentiate(ModelState& model, const GradientCall& request) {
    const bool with_loss = request.record != nullptr;
    Call call = open_call(model, request.input, request.options);
    CallViews views(model.spec, request.input, request.signal, call);
    views.like_outputs(Role::signal, with_loss ? "target" : "output gradient", request.signal);
    if (request.pdf != nullptr && is_given(*request.pdf)) {
        if (model.spec.loss.mixes_columns())
            fail(ErrorKind::argument,
                 "a pdf divides each element's loss, but this loss's formula is of whole rows; use row_weights");
        views.like_outputs(Role::pdf, "pdf", *request.pdf);
    }
    if (const std::string problem = with_loss ? model.spec.loss.problem(views.n_outputs()) : ""; !problem.empty())
        fail(ErrorKind::argument, "{}", problem);
    aim_gradients(model, call, views, request.options);
    if (!request.notes_outputs) call.clear.added_outputs = 0;
    call.common.record = request.record;
    call.common.with_loss = with_loss;
    call.common.huber_delta = request.huber_delta;
    call.common.row_weights = request.row_weights;
    if (with_loss)
        call.common.weight =
            static_cast<float>(1 / std::max(1.0, static_cast<double>(call.rows()) * views.n_outputs()));
    if (request.optimizer != nullptr) return model.executor->step(call, *request.optimizer);
    model.executor->backward(call);
}

void differentiate_twice(ModelState& model, const ConstViews& input, const ConstViews& output_gradient,
                         const ConstViews& direction, const BackwardBackwardOptions& options) {
    Call call = open_call(model, input, options);
    CallViews views(model.spec, input, output_gradient, call);
    views.like_outputs(Role::signal, "output gradient", output_gradient);
    views.like_inputs(Role::direction, "direction", direction);
    if (is_given(options.first_order))
        views.like_outputs(Role::first_order, "first-order gradient", options.first_order);
    if (is_given(options.output_tangent)) views.like_outputs(Role::output, "output tangent", options.output_tangent);
    aim_gradients(model, call, views, options);
    model.executor->backward_backward(call);
}

}  // namespace kiln::detail
