#include "divergence.hpp"

#include "configs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace kiln::cli {

DivergenceCheck::DivergenceCheck(const Model& model, const TrialRows& trial, Finalists& finalists)
    : config_(model.config()),
      trial_(trial),
      finalists_(finalists),
      first_error_(trial.mean_squared_error(model)),
      first_loss_(finalists.loss_with(model.params({.averaged = true}))) {}

// A blow-up need not end in infinities. It can also kill every neuron, which leaves a constant.
void DivergenceCheck::check_last(const Model& model) const {
    constexpr float kLargestHalf = 65504;
    const std::vector<float> weights = model.params();
    const double error = trial_.mean_squared_error(model);
    const bool is_finite =
        std::isfinite(error) && std::ranges::all_of(weights, [](float w) { return std::isfinite(w); });
    const bool knows_nothing = error >= 0.9 * trial_.variance();
    const bool knew_something = first_error_ < 0.1 * trial_.variance();
    const bool blew_up = error > 100 * std::max(first_error_, 1.0) ||
                         std::ranges::any_of(weights, [](float w) { return std::abs(w) > kLargestHalf; });
    if (!is_finite || (knows_nothing && (knew_something || blew_up))) fail(error);
}

void DivergenceCheck::check_result(const std::vector<float>& weights) const {
    // Other losses than L2 may rightly raise the squared error.
    if (finalists_.loss_with(weights) <= first_loss_) return;
    const double error = trial_.mean_squared_error(finalists_.model_with(weights));
    const bool is_worse_than_nothing = error > 2 * std::max(first_error_, trial_.variance());
    const bool forgot = error > 100 * first_error_ && error > trial_.variance() / 100;
    // Noise in the targets may keep even a good model's error near a constant's.
    const double explained = trial_.variance() - first_error_;
    const bool collapsed = explained > trial_.variance() / 20 && trial_.variance() - error < explained / 10;
    if (is_worse_than_nothing || forgot || collapsed) fail(error);
}

void DivergenceCheck::fail(double error) const {
    throw Error(ErrorKind::device,
                fmt::format("training diverged, so nothing was written: the mean squared error went from {:.3g} to "
                            "{:.3g}; try a lower learning rate{}",
                            first_error_, error, half_range_advice(config_)));
}

}  // namespace kiln::cli
