#pragma once

#include <kiln/memory.hpp>
#include <kiln/view.hpp>

#include "arguments.cuh"

namespace kiln::detail {

/// One call of a pass. Views are checked, and those that the pass does not have are left null.
struct Call {
    ConstView input = {};
    View output = {};  ///< In a second-order pass, its tangent.
    ConstView signal = {};
    ConstView pdf = {};
    View input_gradient = {};
    ConstView direction = {};
    ConstView first_order = {};
    device::TrainArgs common = {};  ///< What is the same for every chunk of rows.
    device::ClearArgs clear = {};   ///< Done first, unless its record is null.
    Stream stream = nullptr;
    const Workspace* workspace = nullptr;  ///< The caller's, if any.
};

}  // namespace kiln::detail
