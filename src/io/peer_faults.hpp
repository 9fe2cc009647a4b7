// The configs on which tiny-cuda-nn departs from its own rules, so that weights mean something else there.
#pragma once

#include "config/spec.hpp"

#include <set>
#include <string>

namespace kiln::detail::io {

enum class Compared { in_range, everywhere };

/// Whether two readings of one encoding give the same features: for inputs from 0 to 1, or for any.
bool same_features(const Encoding& a, const Encoding& b, Compared compared);

/// What the model has and tiny-cuda-nn does not, so that it could not use the weights at all.
std::set<std::string> peer_lacks(const Spec& spec);

}  // namespace kiln::detail::io
