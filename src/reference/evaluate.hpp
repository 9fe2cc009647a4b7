// The maths of a model in plain C++, sharing no code with kernels/.
#pragma once

#include <kiln/view.hpp>

#include "config/spec.hpp"

#include <span>
#include <vector>

namespace kiln::detail::reference {

/// The oracle: every row of `input` (host memory) in double precision, dense and row-major. Threaded.
std::vector<double> evaluate_exactly(const Spec& spec, std::span<const float> params, const ConstView& input,
                                     float max_level, const float* row_max_level = nullptr,
                                     const float* level_weights = nullptr);

/// The `cpu` device: the same in float, between validated views of host memory. Threaded.
void evaluate(const Spec& spec, std::span<const float> params, const ConstView& input, const View& output,
              float max_level, const float* row_max_level = nullptr, const float* level_weights = nullptr);

}  // namespace kiln::detail::reference
