// One step of one optimizer of the tree, and the rules that update parameters from it.
#pragma once

#include "config/spec.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

namespace kiln::detail::reference {

struct OptimizerStep {
    const Spec& spec;
    const OptimizerSpec& optimizer;
    OptimizerState& state;
    std::span<float> params;  ///< These two hold the optimizer's own slice.
    std::span<const float> gradients;
    float rate_factor;
    std::int64_t number;  ///< Counted from 1.
    OutputSet outputs;    ///< Those that the gradients come from.
    std::span<const TrainedRange> ranges;
    const unsigned* has_rows = nullptr;  ///< By instance. Null stands for all.

    /// Whether the step leaves a parameter of the slice, and its state, alone.
    [[nodiscard]] bool rests(std::size_t index) const {
        if (has_rows != nullptr && has_rows[index / spec.instance_params] == 0) return true;
        return (range_holding(ranges, optimizer.first_param + static_cast<std::int64_t>(in_instance(index))).outputs &
                outputs) == 0;
    }
    /// With instances, the slice is the whole vector.
    [[nodiscard]] std::size_t in_instance(std::size_t index) const {
        return spec.has_instances() ? index % spec.instance_params : index;
    }

    /// An array of the state, with this many values for each parameter.
    [[nodiscard]] std::span<float> per_param(const char* name, std::size_t copies = 1) const {
        return array(name, copies * params.size());
    }

    [[nodiscard]] std::span<float> array(const char* name, std::size_t size) const {
        std::vector<float>& values = state.arrays[name];
        values.resize(size);
        return values;
    }

    /// The gradient, bounded so that no sum of squares overflows.
    [[nodiscard]] static float bounded(float gradient) { return std::clamp(gradient, -1e14F, 1e14F); }

    /// The share of the latest value in a moving average that is corrected for having started at 0.
    [[nodiscard]] double share_of_latest(double beta) const {
        return (1 - beta) / (1 - std::pow(beta, static_cast<double>(number)));
    }
};

struct SliceMatrix {
    std::size_t first;  ///< Counted from the start of the slice.
    std::size_t rows;
    std::size_t cols;

    [[nodiscard]] std::size_t end() const { return first + rows * cols; }
};

/// They come first in the slice, with no gaps.
std::vector<SliceMatrix> matrices_of(const OptimizerStep& step);

/// Shares 0 to `count` among threads, in ranges of `grain`.
void for_ranges(std::size_t count, std::size_t grain, const std::function<void(std::size_t, std::size_t)>& work);

/// Calls `work(i)` for the slice's parameters from `first` up to `end`, except those that rest.
template <class Work>
void for_each_trained(const OptimizerStep& step, Work work, std::size_t first = 0, std::size_t end = SIZE_MAX) {
    for_ranges(std::min(end, step.params.size()) - first, std::size_t{1} << 16, [&](std::size_t from, std::size_t to) {
        for (std::size_t i = first + from; i < first + to; ++i) {
            if (!step.rests(i)) work(i);
        }
    });
}

inline float blend(float old, float latest, double share) {
    return static_cast<float>((1 - share) * old + share * latest);
}

/// What gradients are divided by. It is never 0.
inline float deviation(float second_moment, float epsilon) {
    return std::max(std::sqrt(second_moment) + epsilon, 1e-19F);
}

template <class Settings>
float decay_weight(const Settings& settings, float weight, float rate) {
    return (1 - settings.relative_decay * rate) * weight - std::copysign(settings.absolute_decay * rate, weight);
}

void take_step(const Sgd& sgd, const OptimizerStep& step);
void take_step(const Adam& adam, const OptimizerStep& step);
void take_step(const Novograd& novograd, const OptimizerStep& step);
void take_step(const Shampoo& shampoo, const OptimizerStep& step);

}  // namespace kiln::detail::reference
