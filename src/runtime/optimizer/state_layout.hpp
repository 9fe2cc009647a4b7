// What each optimizer remembers, by name and size, and how a saved state is checked and completed.
#pragma once

#include "config/spec.hpp"

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail {

inline constexpr const char* kCurrentStep = "current_step";
inline constexpr const char* kRateFactor = "learning_rate_factor";
inline constexpr const char* kNonMatrixMoments = "non_matrix_second_moments";
inline constexpr const char* kParamSteps = "param_steps";

/// An entry of `OptimizerState::arrays`.
struct StateArray {
    std::string name;
    std::int64_t length = 0;  ///< Of one slot.
    std::int64_t slots = 1;
    bool holds_weights = false;

    bool operator==(const StateArray&) const = default;
};

/// The layers whose matrices lie in an optimizer's slice.
std::vector<Layer> layers_of(const Spec& spec, const OptimizerSpec& optimizer);

/// The values in Shampoo's two factors for a matrix.
std::int64_t factor_size(const Layer& layer);

/// An averaging wrapper lists its inference weights first.
std::vector<StateArray> state_arrays(const Spec& spec, const OptimizerSpec& optimizer);

/// Whether this optimizer itself, and not one inside it, has inference weights.
bool keeps_inference_weights(const OptimizerSpec& optimizer);

/// Throws, giving expected and found, unless all that `state` holds fits `spec.optimizer`.
void check_state(const Spec& spec, const OptimizerState& state);

/// Throws unless `edited` keeps the very same state as `spec.optimizer`, and so differs only in hyperparameters.
void check_same_state(const Spec& spec, const OptimizerSpec& edited);

/// An empty state if there is no such entry.
const OptimizerState& nested_state(const OptimizerState& state, std::size_t index);

/// 1 unless the state says otherwise.
float rate_factor_of(const OptimizerState& state);

/// The scalars that an optimizer saves.
std::map<std::string, double> state_scalars(const OptimizerSpec& optimizer, std::int64_t steps, float rate_factor);

/// The saved values. Missing ones are 0, but for averages: where those are missing or have had no step, they start from
/// the optimizer's slice of the parameters, which `read_params` gives.
std::vector<float> restored_values(const StateArray& array, const OptimizerState& state, std::int64_t steps,
                                   const std::function<std::vector<float>()>& read_params);

/// Adam's saved step counts, else zeros.
std::vector<std::uint32_t> restored_param_steps(const OptimizerSpec& optimizer, const OptimizerState& state);

}  // namespace kiln::detail
