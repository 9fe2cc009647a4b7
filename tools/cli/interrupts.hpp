#pragma once

namespace kiln::cli {

/// While one exists, SIGINT and SIGTERM are only noted, so that the work can stop in good order.
/// A second signal ends the process at once.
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
};

}  // namespace kiln::cli
