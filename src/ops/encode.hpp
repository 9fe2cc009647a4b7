// The reference maths of a whole encoding. T is float, double or a Dual of either.
#pragma once

#include "ops/encoding.hpp"

namespace kiln::detail {

/// Writes `encoding.width` features.
template <class T>
void encode(const Encoding& encoding, const Sample& sample, T* features);

/// Where the gradients of one sample go. Either may be null.
template <class T>
struct EncodingGradients {
    T* inputs = nullptr;        ///< Added to: one for each of the sample's inputs.
    T* grid_columns = nullptr;  ///< Each grid in turn writes those of its columns here, and moves this on.
};

/// Takes `dy`, the gradients of the `encoding.width` features, back through the encoding.
template <class T>
void encode_backward(const Encoding& encoding, const Sample& sample, const T* dy, EncodingGradients<T>& gradients);

}  // namespace kiln::detail
