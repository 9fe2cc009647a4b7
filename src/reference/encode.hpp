#pragma once

#include "config/spec.hpp"

#include <span>

namespace kiln::detail::reference {

struct Sample {
    std::span<const float> inputs;  ///< All of the model's.
    std::span<const float> params;  ///< The model's flat vector.
    float max_level = 0;
};

/// Writes `encoding.width` features. T is float or double.
template <class T>
void encode(const Encoding& encoding, const Sample& sample, T* features);

}  // namespace kiln::detail::reference
