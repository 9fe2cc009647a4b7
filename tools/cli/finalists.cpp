#include "finalists.hpp"

#include <algorithm>

namespace kiln::cli {
namespace {

constexpr std::int64_t kEarlierFinalists = 7;
constexpr std::int64_t kWidestSpacing = 16;  // Adam's spikes last for tens of steps.

}  // namespace

Finalists::Finalists(const Engine& engine, Config config, const TrialRows& trial)
    : engine_(engine), config_(std::move(config)), trial_(trial) {}

// Only about the last eighth of training, as anything earlier has learned too little to win.
std::int64_t Finalists::spacing(std::int64_t total_steps) {
    return std::min(total_steps / (8 * kEarlierFinalists), kWidestSpacing);
}

std::int64_t Finalists::span(std::int64_t total_steps) {
    return kEarlierFinalists * spacing(total_steps);
}

double Finalists::loss_with(const std::vector<float>& weights) {
    return trial_.loss(judge_with(weights));
}

Model Finalists::model_with(const std::vector<float>& weights) {
    return judge_with(weights).model();
}

Trainer& Finalists::judge_with(const std::vector<float>& weights) {
    if (!judge_) {
        float* memory = params_.emplace(engine_, weights).data<float>();
        judge_.emplace(Model(engine_, config_, {.params = memory, .initialize = false}));
    }
    judge_->model().set_params(weights);
    return *judge_;
}

double Finalists::compete(std::vector<float> weights) {
    const double loss = loss_with(weights);
    if (loss < best_loss_) {
        best_loss_ = loss;
        best_ = std::move(weights);
    }
    return loss;
}

void Finalists::add(std::vector<float> weights) {
    add_to_mean(weights);
    compete(std::move(weights));
}

void Finalists::add_to_mean(const std::vector<float>& weights) {
    mean_.resize(weights.size());
    const float share = 1 / static_cast<float>(++count_);
    for (std::size_t i = 0; i < weights.size(); ++i) mean_[i] += share * (weights[i] - mean_[i]);
}

std::vector<float> Finalists::better_than(std::vector<float> last) {
    if (count_ == 0) return {};
    add_to_mean(last);
    const double last_loss = compete(std::move(last));
    compete(std::move(mean_));
    return best_loss_ < last_loss ? std::move(best_) : std::vector<float>();
}

}  // namespace kiln::cli
