#include "api/call_views.hpp"

#include "base/fail.hpp"
#include "runtime/views.hpp"

namespace kiln::detail {
namespace {

View checked(Role role, std::string_view what, const ConstView& view, std::int64_t rows, int columns) {
    (is_written(role) ? check_written : check_read)(view, what, rows, columns);
    return {const_cast<void*>(view.data), view.type, view.rows, view.cols, view.row_stride, view.col_stride};
}

}  // namespace

CallViews::CallViews(const Spec& spec, const ConstViews& input, const ConstViews& of_outputs, Call& call)
    : spec_(spec), call_(call), rows_(rows_of(input)), n_outputs_(spec.n_outputs) {
    if (!of_outputs.named.empty()) {
        std::vector<std::string> names;
        for (const NamedConstView& named : of_outputs.named) names.push_back(named.name);
        call.outputs = output_set(spec, names);
        n_outputs_ = width_of(outputs_in(spec, call.outputs));
    }
    if (input.named.empty()) {
        whole(Role::input, "input", input, spec.n_inputs);
        return;
    }
    const Slices inputs = spec.inputs();
    const std::vector<bool> is_named = in_parts(Role::input, "input", input, inputs, "input");
    const std::vector<bool> is_needed = spec.needed_by(outputs_in(spec, call.outputs));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (is_needed[i] && !is_named[i])
            fail(ErrorKind::argument, "the input {} is missing, and this call's outputs depend on it",
                 spec.nodes[i].name);
    }
}

void CallViews::like_inputs(Role role, std::string_view what, const ConstViews& views) {
    if (views.named.empty()) return whole(role, what, views, spec_.n_inputs);
    in_parts(role, what, views, spec_.inputs(), "input");
}

void CallViews::like_outputs(Role role, std::string_view what, const ConstViews& views) {
    if (views.named.empty()) return whole(role, what, views, n_outputs_);
    const Slices outputs = outputs_in(spec_, call_.outputs);
    const std::vector<bool> is_named = in_parts(role, what, views, outputs, "output in this call");
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (!is_named[i]) fail(ErrorKind::argument, "the {} has no view for {}", what, spec_.name_of(outputs[i]));
    }
}

void CallViews::whole(Role role, std::string_view what, const ConstView& view, int columns) {
    call_.views[role] = checked(role, what, view, rows_, columns);
}

std::vector<bool> CallViews::in_parts(Role role, std::string_view what, const ConstViews& views, const Slices& values,
                                      std::string_view kind) {
    std::vector<bool> is_named(values.size());
    call_.views[role] = {nullptr, DType::fp32, rows_, width_of(values)};
    for (const auto& [name, view] : views.named) {
        const std::size_t position = position_of(name, spec_, values, kind);
        if (is_named[position]) fail(ErrorKind::argument, "the {} names {} twice", what, name);
        is_named[position] = true;
        const View part = checked(role, fmt::format("{} \"{}\"", what, name), view, rows_, values[position].count);
        if (values.size() == 1) {
            call_.views[role] = part;
        } else {
            call_.parts.push_back({role, width_of(std::span(values).first(position)), part});
        }
    }
    return is_named;
}

}  // namespace kiln::detail
