// At a constant learning rate the loss spikes now and then, so the last step's weights may be poor ones.
// They compete with those of a few steps before, and with the mean of all these. Training itself is not touched.
#pragma once

#include "trial_rows.hpp"

#include <limits>
#include <optional>
#include <vector>

namespace kiln::cli {

class Finalists {
public:
    /// `trial` must outlive this.
    Finalists(const Engine& engine, Config config, const TrialRows& trial);

    /// The steps between finalists, and from the first to the last, for a model that will have had `total_steps`.
    /// They do not depend on where a run began, so a resumed one picks what an unbroken one would.
    static std::int64_t spacing(std::int64_t total_steps);
    static std::int64_t span(std::int64_t total_steps);

    void add(std::vector<float> weights);

    /// Adds the last, and returns the weights with a lower loss than those, if there are any.
    std::vector<float> better_than(std::vector<float> last);

    /// The config's own loss on the trial's rows.
    double loss_with(const std::vector<float>& weights);

    /// Inference with any weights. It holds until the next call.
    Model model_with(const std::vector<float>& weights);

private:
    Trainer& judge_with(const std::vector<float>& weights);
    void add_to_mean(const std::vector<float>& weights);
    double compete(std::vector<float> weights);

    const Engine& engine_;
    Config config_;
    const TrialRows& trial_;
    std::optional<Buffer> params_;
    std::optional<Trainer> judge_;
    std::vector<float> best_;
    double best_loss_ = std::numeric_limits<double>::infinity();
    std::vector<float> mean_;
    int count_ = 0;
};

}  // namespace kiln::cli
