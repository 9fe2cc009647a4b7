#include "config/warnings.hpp"

#include "base/fail.hpp"

namespace kiln::detail {

void Warnings::add(std::string_view message) {
    if (full()) return;
    ++count_;
    const std::string_view shown = full() ? "this config has more warnings, which are left out" : message;
    if (strict_) {
        held_back_ += fmt::format("\n  {}", shown);
    } else {
        report(log_, LogLevel::warning, "{}", shown);
    }
}

void Warnings::refuse_if_strict() const {
    if (!held_back_.empty()) fail(ErrorKind::config, "strict reading allows no warning:{}", held_back_);
}

}  // namespace kiln::detail
