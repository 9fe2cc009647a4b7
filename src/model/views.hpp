// The caller's views: checking them, and restating them for a kernel.
#pragma once

#include <kiln/view.hpp>

#include "arguments.cuh"
#include "config/spec.hpp"

namespace kiln::detail {

/// Throws unless a model of `spec` can read `input` and write `output`.
void check_views(const Spec& spec, const ConstView& input, const ConstView& output);

/// The part of a checked view from `first_row` on.
device::MatrixView kernel_view(const ConstView& view, std::int64_t first_row);

}  // namespace kiln::detail
