// A model's calls: each checks its views, and then goes to the executor.
#pragma once

#include "api/model_state.hpp"

namespace kiln::detail {

/// A backward pass from a target, or from the caller's gradient.
struct GradientCall {
    const ConstViews& input;
    const ConstViews& signal;
    const BackwardOptions& options;
    const ConstViews* pdf = nullptr;
    device::StepRecord* record = nullptr;  ///< Where the loss goes. Null if `signal` is a gradient.
    float huber_delta = 1;
    const float* row_weights = nullptr;
    Optimizer* optimizer = nullptr;  ///< Takes a step on these gradients alone, if it is given.
    /// Whether the optimizer is to count its outputs among those that the gradients come from.
    bool notes_outputs = true;
};

void check_max_level(float max_level);
/// Null if there are none.
const float* checked_level_weights(const Spec& spec, std::span<const float> weights);

void evaluate(ModelState& model, const ConstViews& input, const Views& output, const InferOptions& options,
              bool averaged);
void evaluate_with_gradient(ModelState& model, const ConstViews& input, const Views& output,
                            const Views& input_gradient, const InputGradientOptions& options);
void differentiate(ModelState& model, const GradientCall& call);
void differentiate_twice(ModelState& model, const ConstViews& input, const ConstViews& output_gradient,
                         const ConstViews& direction, const BackwardBackwardOptions& options);

}  // namespace kiln::detail
