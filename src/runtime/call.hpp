#pragma once

#include <kiln/memory.hpp>
#include <kiln/view.hpp>

#include "config/outputs.hpp"
#include "schedule/schedule.hpp"

#include <algorithm>
#include <vector>

namespace kiln::detail {

/// A view that the caller named, as some of the columns of a role.
struct ViewPart {
    Role role;
    int first = 0;
    View view;
};

/// One call of a pass. Views are checked, and those that the pass does not have are left null.
struct Call {
    OutputSet outputs = kAllOutputs;   ///< Its views have the columns of these alone.
    ByRole<View> views = {};           ///< One that is given in parts has its shape here, but no data.
    std::vector<ViewPart> parts = {};  ///< Columns that none covers read as zeros.
    device::TrainArgs common = {};     ///< What is the same for every chunk of rows.
    device::ClearArgs clear = {};      ///< Done first, if it has a record or outputs.
    unsigned* has_rows = nullptr;      ///< As in `GroupArgs`.
    Stream stream = nullptr;
    const Workspace* workspace = nullptr;  ///< The caller's, if any.

    [[nodiscard]] std::int64_t rows() const { return views[Role::input].rows; }
    [[nodiscard]] bool is_in_parts(Role role) const { return std::ranges::count(parts, role, &ViewPart::role) != 0; }

    [[nodiscard]] Wanted wanted() const {
        return {common.gradients != nullptr,
                views[Role::input_gradient].data != nullptr || is_in_parts(Role::input_gradient)};
    }
};

inline bool is_written(Role role) {
    return role == Role::output || role == Role::input_gradient;
}

}  // namespace kiln::detail
