#include "trial_rows.hpp"

#include "rows.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::cli {
namespace {

constexpr std::int64_t kFewestTrialRows = 4096;
constexpr double kRounding = 1e-12;  ///< Of a variance, as a share of the squared mean.
constexpr unsigned long long kUnreachedStep = ~0ULL;

}  // namespace

TrialRows::TrialRows(const Engine& engine, const Config& config, const Sampler& draw, std::int64_t batch)
    : n_inputs_(config.n_input_dims()),
      n_outputs_(config.n_output_dims()),
      rows_(std::min(std::max(batch, kFewestTrialRows), chunk_rows(n_inputs_ + n_outputs_))),
      input_(engine, static_cast<std::size_t>(rows_ * n_inputs_) * sizeof(float)),
      target_(engine, static_cast<std::size_t>(rows_ * n_outputs_) * sizeof(float)),
      output_(engine, target_.bytes()),
      host_target_(static_cast<std::size_t>(rows_ * n_outputs_)) {
    draw({input_.data<float>(), target_.data<float>(), rows_, kUnreachedStep, 1});
    target_.download(host_target_);
}

double TrialRows::loss(Trainer& trainer) const {
    trainer.step(view(input_, n_inputs_), view(target_, n_outputs_), {.optimize = false});
    return trainer.loss();
}

double TrialRows::mean_squared_error(const Model& model) const {
    model.infer(view(input_, n_inputs_), view(output_, n_outputs_));
    std::vector<float> output(host_target_.size());
    output_.download(output);
    double squares = 0;
    for (std::size_t i = 0; i < output.size(); ++i) squares += std::pow(double{output[i]} - host_target_[i], 2);
    return squares / static_cast<double>(output.size());
}

double TrialRows::variance() const {
    std::vector<double> means(static_cast<std::size_t>(n_outputs_));
    const std::size_t count = host_target_.size();
    for (std::size_t i = 0; i < count; ++i) means[i % means.size()] += host_target_[i] / static_cast<double>(rows_);
    double squares = 0;
    for (std::size_t i = 0; i < count; ++i) squares += std::pow(host_target_[i] - means[i % means.size()], 2);
    const double variance = squares / static_cast<double>(count);
    const double size = std::pow(std::max(-std::ranges::min(means), std::ranges::max(means)), 2);
    return variance > kRounding * size ? variance : std::max(size, 1.0);
}

}  // namespace kiln::cli
