// A model's calls: each checks its views, and then goes to the executor.
#pragma once

#include "api/model_state.hpp"

namespace kiln::detail {

/// A backward pass from a target, or from the caller's gradient.
struct GradientCall {
    ConstView input = {};
    ConstView signal = {};
    ConstView pdf = {};
    device::StepRecord* record = nullptr;  ///< Where the loss goes. Null if `signal` is a gradient.
    float huber_delta = 1;
    BackwardOptions options = {};
};

void check_max_level(float max_level);

void evaluate(ModelState& model, const ConstView& input, const View& output, const InferOptions& options,
              bool averaged);
void evaluate_with_gradient(ModelState& model, const ConstView& input, const View& output, const View& input_gradient,
                            const InputGradientOptions& options);
void differentiate(ModelState& model, const GradientCall& call);
void differentiate_twice(ModelState& model, const ConstView& input, const ConstView& output_gradient,
                         const ConstView& direction, const BackwardBackwardOptions& options);

}  // namespace kiln::detail
