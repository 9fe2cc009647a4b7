// The largest configs that kiln accepts. docs/config.md states them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::detail::limits {

inline constexpr std::size_t file_bytes = std::size_t{4} << 20;  ///< Of a config and its parents together.
inline constexpr std::size_t nesting = 64;
inline constexpr std::size_t parents = 32;
inline constexpr int width = 16384;  ///< Of the inputs, the outputs, an encoding and a layer.
inline constexpr int hidden_layers = 256;
inline constexpr int layer_shapes = 12;
inline constexpr int composite_parts = 1024;  ///< Over all the composites of one encoding.
inline constexpr std::size_t grids = 12;      ///< Each has code of its own in several kernels.
inline constexpr int code_points = 640;
inline constexpr int frequencies = 32;
inline constexpr int bins = 4096;
inline constexpr int levels = 128;
inline constexpr int base_resolution = 1 << 24;
inline constexpr float level_scale = 0x1p31F;  ///< Cells of the unit cube then fit a signed 32-bit integer.
inline constexpr std::int64_t params = 0x7FFF'FFFF;
inline constexpr int optimizers = 256;  ///< In one tree, wrappers included.
inline constexpr int shampoo_side = 1024;
inline constexpr std::uint32_t average_samples = 65536;
inline constexpr std::int64_t average_ring = std::int64_t{1} << 35;  ///< Samples times parameters.

}  // namespace kiln::detail::limits
