#pragma once

#include <map>

namespace kiln::cli {

/// While one exists, SIGINT, SIGTERM, a hang-up and a closed pipe are only noted, so that the work can stop in good
/// order. A second SIGINT or SIGTERM ends the process at once.
class Interrupts {
public:
    Interrupts();
    Interrupts(const Interrupts&) = delete;
    Interrupts& operator=(const Interrupts&) = delete;
    ~Interrupts();

    /// Since this one was made.
    [[nodiscard]] bool happened() const;

private:
    int earlier_signals_;
    void (*on_interrupt_)(int);
    void (*on_terminate_)(int);
    std::map<int, void (*)(int)> on_abandonment_;
};

}  // namespace kiln::cli
