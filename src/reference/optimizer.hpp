// The optimizers in plain C++, sharing no code with kernels/. All memory is the host's. Threaded.
#pragma once

#include "config/spec.hpp"

#include <span>

namespace kiln::detail::reference {

/// Takes one step of `spec.optimizer`. Both spans are the whole flat vector, and the gradients are finite.
///
/// `state` is shaped like the optimizer. Entries that it lacks start at 0.
/// What `outputs` do not depend on is not updated, though wrappers go on averaging it. An instance whose flag
/// in `has_rows` is 0 is left alone by those too.
void optimize(const Spec& spec, OptimizerState& state, std::span<float> params, std::span<const float> gradients,
              OutputSet outputs = kAllOutputs, const unsigned* has_rows = nullptr);

/// Writes the whole flat vector as inference should see it.
void inference_weights(const Spec& spec, const OptimizerState& state, std::span<const float> params,
                       std::span<float> weights);

/// The steps that an optimizer has taken. Most wrappers go by the count of the first optimizer inside them.
std::int64_t steps_taken(const OptimizerSpec& optimizer, const OptimizerState& state);

/// Every average goes on as if the weights had always been `params`, which is the optimizer's own slice.
void restart_averages(const OptimizerSpec& optimizer, OptimizerState& state, std::span<const float> params);

}  // namespace kiln::detail::reference
