// The C interface's calls on rows.
#include "api/c_arguments.hpp"
#include "base/fail.hpp"

#include <optional>

namespace kiln::detail::c_api {
namespace {

/// The C++ API checks the type and the shape.
View to_view(const kiln_view& given) {
    View view(given.data, static_cast<DType>(given.type), given.rows, given.cols, given.row_stride, given.col_stride);
    if (given.exact_strides != 0) return view;
    if (view.col_stride == 0) view.col_stride = 1;
    // Unsigned, since a view so wide that this overflows has yet to be refused.
    if (view.row_stride == 0) {
        view.row_stride = static_cast<std::int64_t>(static_cast<std::uint64_t>(view.cols) *
                                                    static_cast<std::uint64_t>(view.col_stride));
    }
    return view;
}

Views optional_views(const kiln_view* array, std::uint64_t count, const char* what) {
    Views views;
    for (std::uint64_t i = 0; i < count; ++i) {
        const kiln_view given = read_element(array, i, what);
        if (given.name == nullptr && count == 1) return to_view(given);
        if (given.name == nullptr) fail(ErrorKind::argument, "{}[{}] needs a name, as it is one of several", what, i);
        views.named.push_back({given.name, to_view(given)});
    }
    return views;
}

Views required_views(const kiln_view* array, std::uint64_t count, const char* what) {
    if (count == 0) fail(ErrorKind::argument, "n_{} is 0, but the call needs a view", what);
    return optional_views(array, count, what);
}

Gradients to_gradients(std::int32_t gradients) {
    return to_enum(gradients, Gradients::skip, "gradients");
}

/// The options of one of the C++ calls, with the members that they all have filled in.
template <class Options>
class RowOptions : public Options {
public:
    explicit RowOptions(const kiln_call_options* call) {
        const auto given = read_struct(call, "call");
        this->stream = given.stream;
        if (given.workspace_bytes != 0) required(given.workspace, "workspace");
        if (given.workspace != nullptr) this->workspace = &lent_.emplace(given.workspace, given.workspace_bytes);
        this->row_count = given.row_count;
        this->level_weights = to_span(given.level_weights, given.n_level_weights, "level_weights");
        this->row_max_level = given.row_max_level;
        this->max_level = to_max_level(given.max_level, given.exact_max_level);
    }

    RowOptions(const RowOptions&) = delete;
    RowOptions& operator=(const RowOptions&) = delete;

private:
    std::optional<Workspace> lent_;
};

}  // namespace

extern "C" {

kiln_status kiln_model_infer(const kiln_model* model, const kiln_view* input, uint64_t n_input, const kiln_view* output,
                             uint64_t n_output, const kiln_call_options* call) {
    return guarded(__func__, [&] {
        held(model, "model")
            .infer(required_views(input, n_input, "input"), required_views(output, n_output, "output"),
                   RowOptions<InferOptions>(call));
    });
}

kiln_status kiln_model_forward(const kiln_model* model, const kiln_view* input, uint64_t n_input,
                               const kiln_view* output, uint64_t n_output, const kiln_call_options* call) {
    return guarded(__func__, [&] {
        held(model, "model")
            .forward(required_views(input, n_input, "input"), required_views(output, n_output, "output"),
                     RowOptions<InferOptions>(call));
    });
}

kiln_status kiln_model_infer_with_gradient(const kiln_model* model, const kiln_view* input, uint64_t n_input,
                                           const kiln_view* output, uint64_t n_output, const kiln_view* input_gradient,
                                           uint64_t n_input_gradient, int32_t output_column,
                                           const kiln_call_options* call) {
    return guarded(__func__, [&] {
        RowOptions<InputGradientOptions> all(call);
        all.output_column = output_column;
        held(model, "model")
            .infer_with_gradient(required_views(input, n_input, "input"), required_views(output, n_output, "output"),
                                 required_views(input_gradient, n_input_gradient, "input_gradient"), all);
    });
}

kiln_status kiln_model_backward(kiln_model* model, const kiln_view* input, uint64_t n_input,
                                const kiln_view* output_gradient, uint64_t n_output_gradient,
                                const kiln_backward_options* options, const kiln_call_options* call) {
    return guarded(__func__, [&] {
        const auto given = read_struct(options, "options");
        RowOptions<BackwardOptions> all(call);
        all.input_gradient = optional_views(given.input_gradient, given.n_input_gradient, "input_gradient");
        all.param_gradients = given.param_gradients;
        all.gradients = to_gradients(given.gradients);
        held(model, "model")
            .backward(required_views(input, n_input, "input"),
                      required_views(output_gradient, n_output_gradient, "output_gradient"), all);
    });
}

kiln_status kiln_model_backward_backward(kiln_model* model, const kiln_view* input, uint64_t n_input,
                                         const kiln_view* output_gradient, uint64_t n_output_gradient,
                                         const kiln_view* direction, uint64_t n_direction,
                                         const kiln_backward_backward_options* options, const kiln_call_options* call) {
    return guarded(__func__, [&] {
        const auto given = read_struct(options, "options");
        RowOptions<BackwardBackwardOptions> all(call);
        all.input_gradient = optional_views(given.input_gradient, given.n_input_gradient, "input_gradient");
        all.output_tangent = optional_views(given.output_tangent, given.n_output_tangent, "output_tangent");
        all.first_order = optional_views(given.first_order, given.n_first_order, "first_order");
        all.param_gradients = given.param_gradients;
        all.gradients = to_gradients(given.gradients);
        held(model, "model")
            .backward_backward(required_views(input, n_input, "input"),
                               required_views(output_gradient, n_output_gradient, "output_gradient"),
                               required_views(direction, n_direction, "direction"), all);
    });
}

kiln_status kiln_trainer_step(kiln_trainer* trainer, const kiln_view* input, uint64_t n_input, const kiln_view* target,
                              uint64_t n_target, const kiln_step_options* options, const kiln_call_options* call) {
    return guarded(__func__, [&] {
        const auto given = read_struct(options, "options");
        RowOptions<StepOptions> all(call);
        all.pdf = optional_views(given.pdf, given.n_pdf, "pdf");
        all.input_gradient = optional_views(given.input_gradient, given.n_input_gradient, "input_gradient");
        all.row_weights = given.row_weights;
        all.gradients = to_gradients(given.gradients);
        all.optimize = given.skip_optimizer == 0;
        held(trainer, "trainer")
            .step(required_views(input, n_input, "input"), required_views(target, n_target, "target"), all);
    });
}

}  // extern "C"
}  // namespace kiln::detail::c_api
