// A fixed batch on which kiln fit compares models, so that the luck of the draw is the same for all.
#pragma once

#include "datasets.hpp"

#include <vector>

namespace kiln::cli {

class TrialRows {
public:
    /// `batch` is the rows of a step, which the trial matches within limits.
    TrialRows(const Engine& engine, const Config& config, const Sampler& draw, std::int64_t batch);

    /// The config's own loss. It takes no step.
    [[nodiscard]] double loss(Trainer& trainer) const;

    [[nodiscard]] double mean_squared_error(const Model& model) const;

    /// The mean squared error of the best constant. Targets that never vary give their square instead, and at least 1.
    [[nodiscard]] double variance() const;

private:
    [[nodiscard]] View view(const Buffer& buffer, int columns) const { return {buffer.data<float>(), rows_, columns}; }

    int n_inputs_;
    int n_outputs_;
    std::int64_t rows_;
    Buffer input_;
    Buffer target_;
    Buffer output_;
    std::vector<float> host_target_;
};

}  // namespace kiln::cli
