// Looking inside a config.
#pragma once

#include <kiln/config.hpp>

#include "base/access.hpp"
#include "config/spec.hpp"

namespace kiln::test {

inline const detail::Spec& spec_of(const Config& config) {
    return *detail::Access::state(config);
}

/// The encoding of a config in tiny-cuda-nn's format, padded as its network takes it.
inline detail::Encoding encoding_in(const detail::Spec& spec) {
    return spec.features_of(spec.nodes.size() - 1).encoding;
}

/// Calls `change(grid)` for each grid of a model.
template <class Change>
void change_grids(detail::Spec& spec, const Change& change) {
    for (detail::Operator& op : spec.operators) {
        if (auto* encoding = std::get_if<detail::Encoding>(&op)) detail::for_each_part<detail::Grid>(*encoding, change);
    }
}

}  // namespace kiln::test
