// The caller's views: checking them, and restating them for a kernel.
#pragma once

#include <kiln/view.hpp>

#include "arguments.cuh"
#include "config/spec.hpp"

#include <string_view>

namespace kiln::detail {

/// An optional view is left out by leaving it as it was made.
inline bool is_given(const ConstView& view) {
    return view.data != nullptr || view.rows != 0;
}

/// These throw unless the view can be used so. `role` names it in the message.
void check_input(const Spec& spec, const ConstView& input);
void check_read(const ConstView& view, std::string_view role, std::int64_t rows, int columns);
void check_written(const ConstView& view, std::string_view role, std::int64_t rows, int columns);

/// The same for the caller's memory for a whole flat vector.
void check_flat(const float* vector, std::string_view role);

/// The part of a checked view from `first_row` on.
device::MatrixView kernel_view(const ConstView& view, std::int64_t first_row);

}  // namespace kiln::detail
