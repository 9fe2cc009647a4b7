// The configs on which tiny-cuda-nn departs from its own rules, so that weights mean something else there.
#pragma once

#include "config/spec.hpp"

namespace kiln::detail::io {

enum class Compared { in_range, everywhere };

/// Whether two readings of one model's encodings give the same features: for inputs from 0 to 1, or for any.
bool same_features(const Spec& a, const Spec& b, Compared compared);

}  // namespace kiln::detail::io
