// Backward passes and losses in plain C++, sharing no code with kernels/. All memory is the host's. Threaded.
#pragma once

#include <kiln/view.hpp>

#include "config/spec.hpp"

#include <limits>
#include <span>
#include <vector>

namespace kiln::detail::reference {

struct Batch {
    ConstView input = {};
    ConstView signal = {};  ///< The target if `with_loss`, else the output gradient.
    bool with_loss = false;
    ConstView pdf = {};  ///< None if its data is null.
    float max_level = std::numeric_limits<float>::infinity();
    const float* row_max_level = nullptr;
    const float* level_weights = nullptr;
    const float* row_weights = nullptr;  ///< Of the loss.
};

struct ExactGradients {
    double loss = 0;
    std::vector<double> params;
    std::vector<double> input;  ///< Dense rows.
};

/// The oracle, in double precision.
ExactGradients backward_exactly(const Spec& spec, std::span<const float> params, const Batch& batch);

/// The `cpu` device: adds to `gradients` unless it is empty, fills `input_gradient` unless its data is null, and
/// returns the loss.
double backward(const Spec& spec, std::span<const float> params, const Batch& batch, std::span<float> gradients,
                const View& input_gradient);

}  // namespace kiln::detail::reference
