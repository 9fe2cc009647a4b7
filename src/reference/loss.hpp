#pragma once

#include "config/training.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace kiln::detail::reference {

/// Of one element, before the division by the pdf and by the number of elements.
template <class T>
struct LossTerm {
    T value = 0;
    T gradient = 0;
};

/// A second colour, if there is one, adds to the first.
template <class T>
T luminance(std::span<const T> outputs) {
    const auto channel = [&](std::size_t i) { return outputs[i] + (outputs.size() >= 6 ? outputs[i + 3] : 0); };
    return T(0.299) * channel(0) + T(0.587) * channel(1) + T(0.114) * channel(2);
}

/// For element `col` of one row's `outputs`. The divisor of a relative loss counts as a constant in the gradient.
template <class T>
LossTerm<T> loss_term(const Loss& loss, std::span<const T> outputs, int col, T target, T pdf) {
    const T output = outputs[col];
    const T error = output - target;
    const T guard = T(0.01);
    const auto squared = [&](T divisor) { return LossTerm<T>{error * error / divisor, 2 * error / divisor}; };
    const auto absolute = [&](T divisor) {
        return LossTerm<T>{std::abs(error) / divisor, (error < 0 ? T(-1) : T(1)) / divisor};
    };
    switch (loss.kind) {
        case LossKind::l2: return squared(1);
        case LossKind::relative_l2: return squared(output * output + guard);
        case LossKind::relative_l2_luminance: return squared(luminance(outputs) * luminance(outputs) + guard);
        case LossKind::l1: return absolute(1);
        case LossKind::relative_l1: return absolute(std::abs(output) + guard);
        case LossKind::mape: return absolute(std::abs(target) + guard);
        case LossKind::smape: return absolute((std::abs(output) + std::abs(target)) / 2 + guard);
        case LossKind::cross_entropy: return {-target * std::log(output), -target / output};
        case LossKind::variance:
            return {target * target * (1 / output - 1 / pdf), -target * target / (output * output)};
        case LossKind::huber:
        case LossKind::formula: break;
    }
    const T clamped = std::clamp<T>(error, -loss.delta, loss.delta);
    return {clamped * (error - clamped / 2), clamped};
}

/// One for each output. If the formula mixes columns, each has the mean of those, and the gradient of all the terms.
template <class T>
std::vector<LossTerm<T>> formula_terms(const Loss& loss, std::span<const T> outputs, std::span<const T> targets) {
    const auto together = static_cast<std::size_t>(loss.formula->n_inputs / 2);
    const auto width = static_cast<std::size_t>(loss.formula->width());
    const std::vector<T> dy(width, static_cast<T>(together) / static_cast<T>(width));
    FormulaValues<T> values(*loss.formula);
    std::vector<LossTerm<T>> terms;
    for (std::size_t first = 0; first < outputs.size(); first += together) {
        std::vector<T> both(outputs.begin() + first, outputs.begin() + first + together);
        both.insert(both.end(), targets.begin() + first, targets.begin() + first + together);
        T mean = 0;
        for (const T column : values.evaluate(both.data())) mean += column / static_cast<T>(width);
        std::vector<T> dx(both.size());
        values.add_input_gradient(dy.data(), dx.data());
        for (std::size_t i = 0; i < together; ++i) terms.push_back({mean, dx[i]});
    }
    return terms;
}

}  // namespace kiln::detail::reference
