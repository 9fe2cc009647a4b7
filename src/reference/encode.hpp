#pragma once

#include "config/spec.hpp"
#include "reference/dual.hpp"

#include <span>

namespace kiln::detail::reference {

struct Sample {
    std::span<const Coordinate> inputs;  ///< All of the model's.
    std::span<const float> params;       ///< The model's flat vector.
    float max_level = 0;
    bool has_half_range = false;  ///< As in `ForwardPass`.
};

/// Writes `encoding.width` features. T is float, double or a Dual of either.
template <class T>
void encode(const Encoding& encoding, const Sample& sample, T* features);

/// Where the gradients of one sample go. Either may be null.
template <class T>
struct EncodingGradients {
    T* inputs = nullptr;        ///< Added to: one for each of the model's inputs.
    T* grid_columns = nullptr;  ///< Each grid in turn writes those of its columns here, and moves this on.
};

/// Takes `dy`, the gradients of the `encoding.width` features, back through the encoding.
template <class T>
void encode_backward(const Encoding& encoding, const Sample& sample, const T* dy, EncodingGradients<T>& gradients);

}  // namespace kiln::detail::reference
