// How the loss and the error fall as kiln fit trains, against a clock that stops while they are measured.
#pragma once

#include "fit_run.hpp"

#include <nlohmann/json.hpp>

#include <chrono>
#include <functional>
#include <optional>

namespace kiln::cli {

class TrainingClock {
public:
    /// Starts once the device is idle.
    explicit TrainingClock(const Engine& engine);

    /// Counts the steps that are queued, but not `work`.
    void stop_for(const std::function<void()>& work);

    /// Up to the latest stop.
    [[nodiscard]] double seconds() const { return seconds_; }

private:
    void start();

    const Engine& engine_;
    std::chrono::steady_clock::time_point started_;
    double seconds_ = 0;
};

class Curve {
public:
    Curve(const FitJob& job, const Config& config);

    /// Each point is a fifth later than the one before, so a run of any length, or one cut short, has a few dozen.
    [[nodiscard]] bool is_due(std::int64_t step) const { return step >= next_step_; }

    void add(std::int64_t step, double seconds, const Trainer& trainer);

    [[nodiscard]] const Json& points() const { return points_; }

private:
    std::optional<ErrorProbe> training_;
    std::optional<ErrorProbe> held_out_;
    std::int64_t next_step_ = 1;
    Json points_ = Json::array();
};

}  // namespace kiln::cli
