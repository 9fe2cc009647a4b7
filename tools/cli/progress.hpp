// How far a command has come, on standard error: a line that a terminal redraws, and elsewhere one after another.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace kiln::cli {

class StatusLine {
public:
    StatusLine();
    StatusLine(const StatusLine&) = delete;
    StatusLine& operator=(const StatusLine&) = delete;
    ~StatusLine() { end(); }

    [[nodiscard]] bool on_terminal() const { return on_terminal_; }

    /// `text` must hold nothing from a file, as it goes to the terminal as it is.
    void show(const std::string& text);

    /// Lets other output begin on a line of its own.
    void end();

private:
    bool on_terminal_;
    bool is_open_ = false;
};

/// That of training, which a log gets only now and then.
class Progress {
public:
    explicit Progress(std::int64_t total_steps);

    /// Whether it is time for `show`. Reading the loss makes the host wait for the device, so this is seldom true.
    [[nodiscard]] bool due() const;

    void show(std::int64_t steps, double loss, std::int64_t skipped_steps);

    /// The mean since the start, as of now.
    [[nodiscard]] double steps_a_second(std::int64_t steps) const;

private:
    using Clock = std::chrono::steady_clock;

    std::int64_t total_steps_;
    StatusLine line_;
    Clock::time_point start_ = Clock::now();
    Clock::time_point shown_ = start_;
};

}  // namespace kiln::cli
