// The configs on which tiny-cuda-nn departs from its own rules, so that weights mean something else there.
#pragma once

#include "config/spec.hpp"

#include <set>
#include <string>

namespace kiln::detail::io {

/// A sentence for each fault that this config can hit.
std::set<std::string> peer_faults(const Spec& spec);

/// What the model has and tiny-cuda-nn does not, so that it could not use the weights at all.
std::set<std::string> peer_lacks(const Spec& spec);

}  // namespace kiln::detail::io
