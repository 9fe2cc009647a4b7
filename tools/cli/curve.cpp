#include "curve.hpp"

namespace kiln::cli {

TrainingClock::TrainingClock(const Engine& engine) : engine_(engine) {
    start();
}

void TrainingClock::start() {
    engine_.synchronize();
    started_ = std::chrono::steady_clock::now();
}

void TrainingClock::stop_for(const std::function<void()>& work) {
    engine_.synchronize();
    seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
    work();
    start();
}

Curve::Curve(const FitJob& job, const Config& config) {
    if (!job.probed) return;
    training_.emplace(job.device.engine, config, job.data, job.probed->training);
    if (job.probed->held_out.count > 0) held_out_.emplace(job.device.engine, config, job.data, job.probed->held_out);
}

void Curve::add(std::int64_t step, double seconds, const Trainer& trainer) {
    Json point = {{"step", step}, {"seconds", seconds}, {"loss", trainer.loss()}};
    if (training_) point["mse"] = training_->mean_squared_error(trainer.model());
    if (held_out_) point["held_out_mse"] = held_out_->mean_squared_error(trainer.model());
    points_.push_back(std::move(point));
    next_step_ = step + 1 + step / 5;
}

}  // namespace kiln::cli
