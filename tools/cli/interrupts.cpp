#include "interrupts.hpp"

#include <atomic>
#include <csignal>

namespace kiln::cli {
namespace {

std::atomic<int> signals = 0;

void note(int signal) {
    ++signals;
    std::signal(signal, SIG_DFL);
}

}  // namespace

Interrupts::Interrupts()
    : earlier_signals_(signals), on_interrupt_(std::signal(SIGINT, note)), on_terminate_(std::signal(SIGTERM, note)) {}

Interrupts::~Interrupts() {
    std::signal(SIGINT, on_interrupt_);
    std::signal(SIGTERM, on_terminate_);
}

bool Interrupts::happened() const {
    return signals != earlier_signals_;
}

}  // namespace kiln::cli
