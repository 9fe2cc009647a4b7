#pragma once

#include "config/pcg32.hpp"
#include "config/spec.hpp"
#include "reference/encode.hpp"

#include <span>

namespace kiln::detail::reference {

/// Writes the features of every level at `position`. T is as for `encode`.
template <class T>
void encode_grid(const Grid& grid, const Sample& sample, std::span<const Coordinate> position, T* features);

/// Adds to `dx` the gradient of the position, given those of every level's features.
template <class T>
void add_position_gradient(const Grid& grid, std::span<const float> params, float max_level,
                           std::span<const Coordinate> position, const T* dy, T* dx);

bool is_active(const Grid& grid, int level, float max_level);

/// The draws with which stochastic interpolation picks a level's vertices: one a row, from `first_row` on.
Pcg32 vertex_lottery(std::int64_t first_row, int level, std::int64_t batch_rows);

/// Adds the gradients of one level's features to its entries in `gradients`, which is laid out like the flat vector.
template <class T>
void add_table_gradient(const Grid& grid, int level, std::span<const Coordinate> position, std::uint32_t draw,
                        const T* dy, Real<T>* gradients);

}  // namespace kiln::detail::reference
