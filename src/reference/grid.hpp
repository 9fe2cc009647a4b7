#pragma once

#include "config/spec.hpp"

#include <span>

namespace kiln::detail::reference {

/// Writes the features of every level at `position`. `params` is the model's flat vector. T is float or double.
template <class T>
void encode_grid(const Grid& grid, std::span<const float> params, float max_level, std::span<const float> position,
                 T* features);

}  // namespace kiln::detail::reference
