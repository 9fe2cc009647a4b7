// How much code a model compiles to. NVRTC's time follows this, and not the number of parameters.
#pragma once

#include "config/spec.hpp"

namespace kiln::detail {

/// In the points that docs/config.md defines. Levels, frequencies and bins are loops, and count for nothing.
int code_points(const Encoding& encoding);

/// Layers of one shape can share their code.
int count_layer_shapes(const Spec& spec);

}  // namespace kiln::detail
