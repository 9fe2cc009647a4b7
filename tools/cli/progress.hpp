// How far training has come, on standard error: a bar on a terminal, and elsewhere a line now and then.
#pragma once

#include <chrono>
#include <cstdint>

namespace kiln::cli {

class Progress {
public:
    explicit Progress(std::int64_t total_steps);

    /// Whether it is time for `show`. Reading the loss makes the host wait for the device, so this is seldom true.
    [[nodiscard]] bool due() const;

    void show(std::int64_t steps, double loss, std::int64_t skipped_steps);

    /// The mean since the start, as of now.
    [[nodiscard]] double steps_a_second(std::int64_t steps) const;

    /// Ends the bar's line. Returns the seconds from the start to the last `show`.
    double finish() const;

private:
    using Clock = std::chrono::steady_clock;

    [[nodiscard]] double seconds() const;

    std::int64_t total_steps_;
    bool on_terminal_;
    Clock::time_point start_ = Clock::now();
    Clock::time_point shown_ = start_;
};

}  // namespace kiln::cli
