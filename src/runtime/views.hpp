// The caller's views: checking them, and restating them for a kernel.
#pragma once

#include <kiln/view.hpp>

#include "arguments.cuh"

#include <string_view>

namespace kiln::detail {

/// These throw unless the view can be used so. `role` names it in the message.
void check_read(const ConstView& view, std::string_view role, std::int64_t rows, int columns);
void check_written(const ConstView& view, std::string_view role, std::int64_t rows, int columns);

/// The same for the caller's memory for a whole flat vector.
void check_flat(const float* vector, std::string_view role);

/// Some rows and columns of a checked view. One with no data keeps none.
View block_of(const View& view, std::int64_t first_row, std::int64_t rows, int first_column, int columns);

/// The part of a checked view from `first_row` on.
device::MatrixView kernel_view(const ConstView& view, std::int64_t first_row);

}  // namespace kiln::detail
