// The backward pass of the backward pass in plain C++, sharing no code with kernels/. All memory is the host's.
#pragma once

#include <kiln/view.hpp>

#include "config/spec.hpp"

#include <limits>
#include <span>
#include <vector>

namespace kiln::detail::reference {

/// Stands for the sum, over rows, of output_gradient . (J direction) + first_order . y, where J is dy/dx.
/// Stochastic interpolation plays no part: every vertex gets its exact share.
struct SecondBatch {
    ConstView input = {};
    ConstView output_gradient = {};
    ConstView direction = {};
    ConstView first_order = {};  ///< Zeros if its data is null.
    float max_level = std::numeric_limits<float>::infinity();
    const float* row_max_level = nullptr;
    const float* level_weights = nullptr;
};

struct ExactSecondGradients {
    std::vector<double> params;
    std::vector<double> input;           ///< Dense rows.
    std::vector<double> output_tangent;  ///< Dense rows of J direction.
};

/// The oracle, in double precision.
ExactSecondGradients backward_backward_exactly(const Spec& spec, std::span<const float> params,
                                               const SecondBatch& batch);

/// The `cpu` device: adds to `gradients` unless it is empty, and fills each view whose data is not null.
void backward_backward(const Spec& spec, std::span<const float> params, const SecondBatch& batch,
                       std::span<float> gradients, const View& input_gradient, const View& output_tangent);

}  // namespace kiln::detail::reference
