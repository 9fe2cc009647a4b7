// Encodings that are grids under other keys, and so have all of a grid's ways to be looked up and trained.
#pragma once

#include "ops/encoding.hpp"

namespace kiln::detail {

/// One level, whose entry a whole number names.
Encoding read_embedding(Keys& keys, const Reading& reading);

/// Hashed levels whose cells are simplices.
Encoding read_permutohedral(Keys& keys, const Reading& reading);

/// A 2-D grid for each pair of the inputs, in the order 01, 02, 12, 03, 13, 23.
Composite read_planes(Keys& keys, const Reading& reading, Reduction reduction);

}  // namespace kiln::detail
