#include "interrupts.hpp"

#include "base/os.hpp"

#include <atomic>
#include <csignal>

namespace kiln::cli {
namespace {

std::atomic<int> signals = 0;
std::atomic<bool> abandoned = false;

void note(int signal) {
    ++signals;
    std::signal(signal, SIG_DFL);
}

// These come again and again, and nobody is there to mean anything by it.
void note_abandonment(int /*signal*/) {
    if (!abandoned.exchange(true)) ++signals;
}

// Whoever has the signal ignored, as nohup does, wants the work to go on.
auto watch_for_abandonment(int signal) {
    const auto earlier = std::signal(signal, SIG_IGN);
    if (earlier != SIG_IGN) std::signal(signal, note_abandonment);
    return earlier;
}

}  // namespace

Interrupts::Interrupts()
    : earlier_signals_(signals), on_interrupt_(std::signal(SIGINT, note)), on_terminate_(std::signal(SIGTERM, note)) {
    for (const int signal : detail::os::abandonment_signals()) on_abandonment_[signal] = watch_for_abandonment(signal);
}

Interrupts::~Interrupts() {
    std::signal(SIGINT, on_interrupt_);
    std::signal(SIGTERM, on_terminate_);
    if (abandoned) return;  // The last messages must not end the process either.
    for (const auto& [signal, handler] : on_abandonment_) std::signal(signal, handler);
}

bool Interrupts::happened() const {
    return signals != earlier_signals_;
}

}  // namespace kiln::cli
