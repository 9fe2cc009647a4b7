// From the caller's views, whole or by name, to those of a call.
#pragma once

#include "runtime/call.hpp"

#include <string_view>

namespace kiln::detail {

/// An optional view is left out by leaving it as it was made.
template <class Void>
bool is_given(const BasicViews<Void>& views) {
    return views.data != nullptr || views.rows != 0 || !views.named.empty();
}

inline std::int64_t rows_of(const ConstViews& views) {
    return views.named.empty() ? views.rows : views.named.front().view.rows;
}

/// It throws unless each view can be used so. `what` names one in a message.
class CallViews {
public:
    /// The call is for the outputs that `of_outputs` names, or for all if it names none.
    CallViews(const Spec& spec, const ConstViews& input, const ConstViews& of_outputs, Call& call);

    [[nodiscard]] int n_outputs() const { return n_outputs_; }

    /// A view by name may leave out any input.
    void like_inputs(Role role, std::string_view what, const ConstViews& views);

    /// A view by name must name each of the call's outputs.
    void like_outputs(Role role, std::string_view what, const ConstViews& views);

private:
    void whole(Role role, std::string_view what, const ConstView& view, int columns);

    /// Returns which of the values are named.
    std::vector<bool> in_parts(Role role, std::string_view what, const ConstViews& views, const Slices& values,
                               std::string_view kind);

    const Spec& spec_;
    Call& call_;
    std::int64_t rows_;
    int n_outputs_;
};

}  // namespace kiln::detail
