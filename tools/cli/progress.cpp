#include "progress.hpp"

#include "base/os.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstdio>
#include <utility>

namespace kiln::cli {

using namespace std::chrono_literals;

StatusLine::StatusLine() : on_terminal_(detail::os::is_terminal(stderr)) {}

void StatusLine::show(const std::string& text) {
    detail::os::write_text(stderr, on_terminal_ ? "\r" + text + "\x1B[K" : text + "\n");
    is_open_ = on_terminal_;
}

void StatusLine::end() {
    if (std::exchange(is_open_, false)) detail::os::write_text(stderr, "\n");
}

Progress::Progress(std::int64_t total_steps) : total_steps_(total_steps) {}

bool Progress::due() const {
    // A log gets its first line early, to show that training has begun.
    return Clock::now() - shown_ >= (line_.on_terminal() || shown_ == start_ ? 250ms : 5000ms);
}

double Progress::steps_a_second(std::int64_t steps) const {
    return static_cast<double>(steps) / std::chrono::duration<double>(Clock::now() - start_).count();
}

void Progress::show(std::int64_t steps, double loss, std::int64_t skipped_steps) {
    constexpr std::int64_t kBarWidth = 16;
    shown_ = Clock::now();
    const double rate = steps_a_second(steps);
    const auto left = std::llround(static_cast<double>(total_steps_ - steps) / rate);
    const std::string bar(static_cast<std::size_t>(steps * kBarWidth / total_steps_), '#');
    std::string line = fmt::format("[{:<{}}] {}/{}, {:.{}f} steps/s, loss {:.3g}, {}:{:02} left", bar, kBarWidth, steps,
                                   total_steps_, rate, rate < 10 ? 2 : 0, loss, left / 60, left % 60);
    if (skipped_steps > 0) line += fmt::format(", {} skipped", skipped_steps);
    line_.show(line);
}

}  // namespace kiln::cli
